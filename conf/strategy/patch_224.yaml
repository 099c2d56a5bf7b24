name: patch_224
input_px: 224
patch_px: 224
