# `code` is left out: it goes by file times and misses imported modules. Each rule has a digest of its
# code among its params instead (rules/code.smk).
rerun-triggers: [mtime, params, input, software-env]
rerun-incomplete: true
