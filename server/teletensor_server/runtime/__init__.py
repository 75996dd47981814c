"""Runs checked calls, alone, fused, or as programs and loops."""
