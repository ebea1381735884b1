import subprocess
import sys
from pathlib import Path

from tumble.data.demo import write_demo

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"
# Numba is allowed for the CPU's kernels; on a GPU the command doesn't import it.
BLOCKED_MODULES = [
    "snakemake",
    "pandas",
    "scipy",
    "sklearn",
    "trimesh",
    "matplotlib",
    "yaml",
    "tqdm",
    "psutil",
]


def run_python(*arguments, directory):
    """The cells of each table row that the command prints."""
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=directory)
    assert process.returncode == 0, process.stderr
    return [line.strip("| ").split(" | ") for line in process.stdout.splitlines() if line.startswith("| ")]


def test_the_gpu_benchmark_verifies_and_times_without_the_workflows_dependencies():
    code = f"import sys; sys.modules.update(dict.fromkeys({BLOCKED_MODULES})); import gpu; gpu.main()"
    options = ["--device=cpu", "--points=32", "--batch-size=4", "--steps=1", "--peers=published"]
    rows = run_python("-c", code, *options, directory=BENCHMARK_DIRECTORY)
    precisions = {row[1] for row in rows if row[0] == "apply_shared_mlp" and row[-1] == "ok"}
    assert precisions >= {"fp32", "fp16"}
    assert [row[2].split(",")[0] for row in rows if row[0].startswith("Training step")] == ["published"] * 2
    assert [row[0].split("`")[1] for row in rows if row[2] == "plain torch"] == ["invariant", "instant"]


def test_make_bench_prints_a_row_for_each_peer(tmp_path):
    write_demo(tmp_path / "meshes", 2, 1, seed=0)
    options = ["--meshes", "meshes", "--work", "work", "--stages", "neighborhoods"]
    rows = run_python(BENCHMARK_DIRECTORY / "run.py", *options, directory=tmp_path)
    assert [row[2] for row in rows[1:]] == ["torch.cdist", "SciPy's KDTree"] * 2
