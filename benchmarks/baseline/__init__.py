"""The speaker that the field uses, after EnvDrop (Tan, Yu and Bansal, 2019)."""
