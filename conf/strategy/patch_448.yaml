name: patch_448
input_px: 224
patch_px: 448
