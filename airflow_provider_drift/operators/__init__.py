"""Operators. They render declarations, run the gate and turn its verdict into task states."""
