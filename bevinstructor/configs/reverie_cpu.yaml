# `r2r_cpu` on REVERIE. As in the paper, the model is not told the target object.
base: r2r_cpu
splits: {train: [REVERIE_train], val: REVERIE_val_seen}
