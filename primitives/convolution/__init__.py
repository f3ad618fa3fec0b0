"""Convolution and deconvolution, in every direction."""

from primdnn.primitives.convolution.col2im import Col2im
from primdnn.primitives.convolution.depthwise import Depthwise
from primdnn.primitives.convolution.depthwise_adjoint import DepthwiseCells
from primdnn.primitives.convolution.descriptor import ConvolutionDesc, DeconvolutionDesc
from primdnn.primitives.convolution.direct import Direct, Im2col
from primdnn.primitives.convolution.gradient import (
    DepthwiseGradient,
    DirectGradient,
    Im2colGradient,
)
from primdnn.primitives.convolution.integer_groups import IntegerGroups
from primdnn.primitives.convolution.planar import Planar
from primdnn.primitives.convolution.reference import ReferenceConvolution
from primdnn.primitives.convolution.unfolded import UnfoldedGemm, UnfoldedGemv
from primdnn.primitives.convolution.winograd import WinogradF23, WinogradF43
from primdnn.primitives.convolution.winograd_line import WinogradLine
from primdnn.primitives.convolution.winograd_training import PlainWinograd, WinogradGradient

ConvolutionDesc.implementations = DeconvolutionDesc.implementations = (
    WinogradF43,
    WinogradF23,
    WinogradLine,
    IntegerGroups,
    Depthwise,
    DepthwiseCells,
    Direct,
    Im2col,
    Col2im,
    Planar,
    UnfoldedGemm,
    UnfoldedGemv,
    PlainWinograd,
    DepthwiseGradient,
    DirectGradient,
    Im2colGradient,
    WinogradGradient,
    ReferenceConvolution,
)

__all__ = ["ConvolutionDesc", "DeconvolutionDesc"]
