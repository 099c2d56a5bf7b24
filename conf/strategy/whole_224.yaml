name: whole_224
input_px: 224
