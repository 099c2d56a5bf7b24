"""From NanoString counts to p(EoE) and the IGHE score."""
