# The paper's set-up on REVERIE. As there, the model is not told the target object.
base: r2r_paper
splits: {train: [REVERIE_train], val: REVERIE_val_seen}
