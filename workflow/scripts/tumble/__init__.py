"""Classify 3D shapes that arrive in any orientation."""
