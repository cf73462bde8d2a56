# About one pass over PREVALENT's million instructions, with a tenth of the routes from R2R. Follow it with r2r_finetune.
# The paper does not give its ratio, and neither ours nor the rates have been tuned at this size.
base: r2r_7b
steps: 9000
batch: 128
splits: {train: [prevalent_aug, R2R_train], weights: [9, 1]}
text: {per_route: 1}
warmup: {steps: 2000}
validation: {every: 1000}
