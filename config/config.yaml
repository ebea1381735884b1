# README.md beside this file explains every key. Set one here, or with `--config key=value`.
# An empty key takes its value from the data set: the published setting, or a smaller one for the demo.

# Data
dataset: # demo, modelnet40, modelnet10, mnist, or a name for your source
source: # your directory, archive or manifest
results: results # outputs go to <results>/<dataset>/
points: # 1024 a shape; 512 for MNIST
sample_seed: 0
test_fraction: 0.2 # where the source has no split of its own
skip_unreadable: false
point_columns: # the names of the x, y and z columns of point tables, as in [east, north, up]

studies: # any of rotation_study, random_features, any_pose
figure_formats: [png] # add pdf or svg for papers

# The recommended model
pretrained: # a tumble checkpoint whose encoder to start from
use_size: false # true gives the model each shape's size, in its file's units
refit_on_test: false # true fits the final model on the test shapes too
large_data_shapes: 2000 # from this many training shapes, `invariant` is trained as a candidate

# Rotation study
network: # FILE:CLASS of your own encoder, in place of PointNet
pool_sizes: [1, 4, 16, 64, 256]
pool_kinds: [random] # add fibonacci or identity as controls
regimes: [none, y30, y90, so3]
seeds: [42]
epochs: # 100
regime_epochs: # 30
batch_size: 32
learning_rate: 0.001
test_repetitions: 5
test_seed: 777

# Random-encoder study
encoder_tables: [architectures, normalisation, depth, alignment, clustering]
encoders: [linset-nn, linset, pointnet, deepsets]
encoder_norms: # [batch, instance, layer, none]
encoder_depths: # [1, 2, 3, 4, 5]
encoder_init: glorot
encoder_seeds: # [0, 1, 2, 3, 4]
probes: [linear, mlp]
full_epochs: # 30, for the alignment table's fully trained rows; 0 leaves them out
decoder_class: # chair, or else the class with the most training shapes
decoder_epochs: # 100; 0 leaves the reconstructions out

# Any-pose study
methods: [fresh, frames, instant, invariant]
frames_epochs: # 45, or more to reach 1,000 steps
invariant_epochs: # 100, or more to reach 1,000 steps
up_axis: z # in most training files; simulated scans put the floor and the scan lines across it
severity_shapes: # 256 test shapes for accuracy against severity; 0 leaves it out
holdout_fraction: # of the training shapes, to calibrate; 0.1, or down to 0.05 where that gives 500 shapes
coverage: 0.9 # how often a prediction set should hold the true class

# Hardware
device: auto
precision: auto
gpu_model: t4 # asked of the cluster; ignored on one machine
