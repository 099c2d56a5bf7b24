name: whole_1000
input_px: 1000
