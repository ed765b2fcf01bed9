"""Layers, losses and optimizers, all composed of ops. Names, defaults and weight layouts are PyTorch's."""

from typing import TYPE_CHECKING

from . import distributed, functional, init, optim
from .activations import (
    ELU,
    GELU,
    Dropout,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from .alternatives import suggesting
from .batching import batches
from .checkpoints import load, save
from .clipping import clip_grad_norm, clip_grad_value
from .containers import ModuleDict, ModuleList, Sequential
from .convolution import Conv1d, Conv2d
from .linear import Embedding, Flatten, Linear
from .losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HingeLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from .module import Buffer, Module, Parameter
from .normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from .pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from .resizing import AdaptiveAvgPool1d, AdaptiveAvgPool2d, Upsample
from .substitution import functional_call
from .summaries import summary
from .transformer import KeyValueCache, PositionalEmbedding, SelfAttention, TransformerBlock
from .transposed import ConvTranspose1d, ConvTranspose2d

__all__ = [
    "distributed", "functional", "init", "optim",
    "Buffer", "Module", "ModuleDict", "ModuleList", "Parameter", "Sequential",
    "Embedding", "Flatten", "Linear",
    "Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d",
    "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "Upsample",
    "BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "RMSNorm",
    "Dropout", "GELU", "Identity", "LeakyReLU", "LogSoftmax", "ReLU", "Sigmoid", "Softmax", "Softplus",
    "Tanh", "ELU", "SiLU",
    "GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell",
    "KeyValueCache", "PositionalEmbedding", "SelfAttention", "TransformerBlock",
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HingeLoss", "MSELoss",
    "HuberLoss", "KLDivLoss", "L1Loss", "NLLLoss", "SmoothL1Loss",
    "batches", "clip_grad_norm", "clip_grad_value", "functional_call", "load", "save", "summary",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = suggesting(__name__)
