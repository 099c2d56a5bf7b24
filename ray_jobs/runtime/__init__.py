"""What the jobs share: configs, Ray start-up, the fan-out, the output folder, the Train loop."""
