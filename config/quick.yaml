# A smoke run on any data: snakemake --cores 4 --resources gpu=1 --configfile config/quick.yaml
studies: [rotation_study]
pool_sizes: [1, 64]
epochs: 5
regimes: []
