# The paper's set-up on UrbanWalk. It keeps its default configuration outdoors.
# The set has no boxes to train a detector on: add bev_init=MODEL, an indoor detector made with the same patch encoder,
# or model.bev.frozen=false.
# The paper's action is a direction. To give the model the goal's distance too, add model.action_metres=true.
base: r2r_paper
splits: {train: [train], val: val}
