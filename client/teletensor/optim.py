"""Optimizers, which update parameters in place from their gradients."""

from teletensor._nn.optimizers import SGD, Adam, AdamW, clip_grad_norm

__all__ = ["SGD", "Adam", "AdamW", "clip_grad_norm"]
