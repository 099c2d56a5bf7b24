"""Turns NanoString counts into p(EoE) and the IGHE score."""
