"""Layers, losses and optimizers, all composed of ops. Names, defaults and weight layouts are PyTorch's."""

from . import distributed, functional, init, optim
from .activations import (
    GELU,
    Dropout,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from .batching import batches
from .checkpoints import load, save
from .clipping import clip_grad_norm, clip_grad_value
from .convolution import Conv1d, Conv2d
from .linear import Embedding, Flatten, Linear
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, HingeLoss, MSELoss
from .module import Buffer, Module, Parameter, Sequential
from .normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from .pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from .recurrent import GRU, LSTM, RNN
from .substitution import functional_call
from .transformer import KeyValueCache, PositionalEmbedding, SelfAttention, TransformerBlock
from .transposed import ConvTranspose1d, ConvTranspose2d

__all__ = [
    "distributed", "functional", "init", "optim",
    "Buffer", "Module", "Parameter", "Sequential",
    "Embedding", "Flatten", "Linear",
    "Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d",
    "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d",
    "BatchNorm1d", "BatchNorm2d", "LayerNorm",
    "Dropout", "GELU", "Identity", "LeakyReLU", "LogSoftmax", "ReLU", "Sigmoid", "Softmax", "Softplus",
    "Tanh",
    "GRU", "LSTM", "RNN",
    "KeyValueCache", "PositionalEmbedding", "SelfAttention", "TransformerBlock",
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HingeLoss", "MSELoss",
    "batches", "clip_grad_norm", "clip_grad_value", "functional_call", "load", "save",
]  # fmt: skip
