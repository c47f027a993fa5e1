# Generated from the operation definitions by `make generated`.
from collections.abc import Sequence
from typing import Any, Literal

from nnhal.client.builder.builder import ModelBuilder
from nnhal.client.builder.values import Spec, TensorLike, Value
from nnhal.common.model.graph import Model

class OperationMethods:
    def add(self, x: TensorLike, y: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> Value:
        """x + y, broadcast. int32 takes no activation, and wraps around."""
    def average_pool_2d(self, x: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, filter_width: int | Value, filter_height: int | Value, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The mean of each window of each channel. Padding does not count."""
    def concatenation(self, x: Sequence[TensorLike], axis: int | Value, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Joins tensors along `axis`, the only one on which their shapes may differ.

        A quantized input is converted to the output's scale and zeroPoint."""
    def conv_2d(self, x: TensorLike, filter: TensorLike, bias: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, dilation_width: int | Value = 1, dilation_height: int | Value = 1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Convolves an image with a filter [depth_out, height, width, depth_in], and adds a bias."""
    def depthwise_conv_2d(self, x: TensorLike, filter: TensorLike, bias: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, depth_multiplier: int | Value = 1, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, dilation_width: int | Value = 1, dilation_height: int | Value = 1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Convolves each channel with `depth_multiplier` filters of its own, and adds a bias.

        The filter is [1, height, width, depth_out]. Output channel c reads input channel
        c // depth_multiplier."""
    def depth_to_space(self, x: TensorLike, block_size: int | Value, *, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Spreads each pixel's channels over a square of `block_size` pixels a side.

        The old channels run over a square's rows, then its columns, then the new channels."""
    def dequantize(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """(x - zeroPoint) * scale. A per-channel tensor has a scale for each channel."""
    def embedding_lookup(self, lookups: TensorLike, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """output[i] = x[lookups[i]], for a table x of rank 2 or more. An index out of range fails."""
    def floor(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The largest whole number that is not above x."""
    def fully_connected(self, x: TensorLike, weights: TensorLike, bias: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> Value:
        """x @ weights.T + bias for weights [units, input_size], with x read as rows of input_size."""
    def hashtable_lookup(self, lookups: TensorLike, keys: TensorLike, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """output[i] = x[k] and hits[i] = 1, where keys[k] is lookups[i]. The keys must ascend.

        With no such key, hits[i] is 0 and output[i] is zero bytes, whatever the zeroPoint."""
    def l2_normalization(self, x: TensorLike, *, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x divided by its Euclidean norm along `axis`. A slice of zeros stays zero."""
    def l2_pool_2d(self, x: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, filter_width: int | Value, filter_height: int | Value, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The root of the mean square of each window of each channel. Padding does not count."""
    def local_response_normalization(self, x: TensorLike, radius: int | Value, *, bias: float | Value = 1.0, alpha: float | Value = 1.0, beta: float | Value = 0.5, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x / (bias + alpha * s) ^ beta, where s sums the squares within `radius` along `axis`.

        The window includes both of its ends, and `alpha` is not divided by its size."""
    def logistic(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The sigmoid 1 / (1 + exp(-x))."""
    def lsh_projection(self, hash_functions: TensorLike, x: TensorLike, *, weights: TensorLike | None = None, projection_type: Literal['sparse_deprecated', 'dense', 'sparse'] | int | Value, out: Spec | Sequence[Spec] | None = None) -> Value:
        """One bit for each seed of hash_functions, which is [functions, bits].

        Each row of x is hashed by FarmHash's Fingerprint64 of the seed as a float32 followed by the
        row's bytes. The bit tells whether the weighted sum of these signed hashes is positive.
        DENSE needs weights and lists the bits. The sparse types take no weights and give an integer
        for each function, first bit highest; SPARSE adds the function's index times 2^bits."""
    def lstm(self, x: TensorLike, *, input_to_input_weights: TensorLike | None = None, input_to_forget_weights: TensorLike, input_to_cell_weights: TensorLike, input_to_output_weights: TensorLike, recurrent_to_input_weights: TensorLike | None = None, recurrent_to_forget_weights: TensorLike, recurrent_to_cell_weights: TensorLike, recurrent_to_output_weights: TensorLike, cell_to_input_weights: TensorLike | None = None, cell_to_forget_weights: TensorLike | None = None, cell_to_output_weights: TensorLike | None = None, input_gate_bias: TensorLike | None = None, forget_gate_bias: TensorLike, cell_gate_bias: TensorLike, output_gate_bias: TensorLike, projection_weights: TensorLike | None = None, projection_bias: TensorLike | None = None, output_state: TensorLike, cell_state: TensorLike, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'tanh', cell_clip: float | Value = 0.0, proj_clip: float | Value = 0.0, input_layer_norm_weights: TensorLike | None = None, forget_layer_norm_weights: TensorLike | None = None, cell_layer_norm_weights: TensorLike | None = None, output_layer_norm_weights: TensorLike | None = None, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value, Value, Value]:
        """One step of an LSTM layer.

        Omitting the input gate's weights and bias couples it to the forget gate. Peepholes,
        projection and layer normalization apply when their weights are given. A clip of 0 is none.
        The contents of the scratch buffer are not specified."""
    def max_pool_2d(self, x: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, filter_width: int | Value, filter_height: int | Value, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The largest value in each window of each channel. Padding does not count."""
    def mul(self, x: TensorLike, y: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> Value:
        """x * y, broadcast. int32 takes no activation, and wraps around.

        A quantized output's scale must exceed the product of the inputs'."""
    def relu(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """max(0, x)."""
    def relu1(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x, clamped to [-1, 1]."""
    def relu6(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x, clamped to [0, 6]."""
    def reshape(self, x: TensorLike, shape: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The values of x, in row-major order, in a new shape. An extent of -1 is inferred."""
    def resize_bilinear(self, x: TensorLike, *, output_width: int | Value = ..., output_height: int | Value = ..., nchw: bool | Value = False, align_corners: bool | Value = False, half_pixel_centers: bool | Value = False, width_scale: float | Value = ..., height_scale: float | Value = ..., out: Spec | Sequence[Spec] | None = None) -> Value:
        """Resizes an image by linear interpolation along both axes.

        The new size is given, or is the old one times a scale, rounded down. Output cell i reads the
        input at i * old / new. `align_corners` makes the first and last cells of both coincide;
        `half_pixel_centers` measures from the cells' centres."""
    def rnn(self, x: TensorLike, weights: TensorLike, recurrent_weights: TensorLike, bias: TensorLike, hidden_state: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """activation(x @ weights.T + hidden_state @ recurrent_weights.T + bias).

        Both outputs hold this value."""
    def softmax(self, x: TensorLike, *, beta: float | Value = 1.0, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """exp(beta * x), normalised to sum to one along `axis`. `beta` is positive."""
    def space_to_depth(self, x: TensorLike, block_size: int | Value, *, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Makes each square of `block_size` pixels a side one pixel with all their channels.

        The new channels run over a square's rows, then its columns, then the old channels."""
    def svdf(self, x: TensorLike, weights_feature: TensorLike, weights_time: TensorLike, *, bias: TensorLike | None = None, state: TensorLike, rank: int | Value = 1, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """One step of a layer whose units each sum `rank` neighbouring filters.

        A filter weighs x by its row of weights_feature, puts the result in the last slot of its
        memory, and weighs the memory by its row of weights_time. The bias and the activation follow.
        state is [batch, filters * memory size], oldest slot first. state_out is the memory moved on
        by one slot, with 0 in each filter's last."""
    def tanh(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The hyperbolic tangent of x."""
    def batch_to_space_nd(self, x: TensorLike, block_shape: TensorLike, *, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Interleaves images, so that each fills one place in every block of a larger image.

        `block_shape` is [height, width]. The old batch runs over a block's rows, then its columns,
        then the new batch."""
    def div(self, x: TensorLike, y: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> Value:
        """x / y, broadcast. int32 takes no activation, rounds down, and gives 0 where y is 0."""
    def mean(self, x: TensorLike, axes: TensorLike, *, keep_dims: int | Value = 0, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The mean along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is positive. If no axis is left, the shape is [1]."""
    def pad(self, x: TensorLike, paddings: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Adds paddings[i, 0] zeros before and paddings[i, 1] after each axis i.

        A quantized tensor is padded with its zeroPoint."""
    def space_to_batch_nd(self, x: TensorLike, block_shape: TensorLike, paddings: TensorLike, *, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Pads an image with zeros, cuts it into blocks, and makes an image of each place in a block.

        `block_shape` is [height, width] and `paddings` [[top, bottom], [left, right]]. The new batch
        runs over a block's rows, then its columns, then the old batch. A quantized image is padded
        with its zeroPoint."""
    def squeeze(self, x: TensorLike, *, axes: TensorLike | None = None, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Drops the listed axes, whose extents must be 1, or with no list every axis of extent 1.

        Axes may be negative or repeated. If none is left, the result has shape [1]."""
    def strided_slice(self, x: TensorLike, begin: TensorLike, end: TensorLike, strides: TensorLike, *, begin_mask: int | Value = 0, end_mask: int | Value = 0, shrink_axis_mask: int | Value = 0, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Takes x[begin[i]:end[i]:strides[i]] along each axis i, with Python's rules for slices.

        Bit i of `begin_mask` or `end_mask` leaves that bound open. Bit i of `shrink_axis_mask` drops
        the axis, whose slice must be one entry with a positive stride. If no axis is left, the result
        has shape [1]."""
    def sub(self, x: TensorLike, y: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', out: Spec | Sequence[Spec] | None = None) -> Value:
        """x - y, broadcast. int32 takes no activation, and wraps around."""
    def transpose(self, x: TensorLike, *, perm: TensorLike | None = None, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Makes axis perm[i] of x axis i of the result. With no `perm` the axes are reversed.

        Android's own executor takes an omitted `perm` only at rank 2."""
    def abs(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The absolute value of x."""
    def argmax(self, x: TensorLike, *, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The lowest index of the largest value along `axis`, which is removed.

        Rank 1 gives shape [1]."""
    def argmin(self, x: TensorLike, *, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The lowest index of the smallest value along `axis`, which is removed.

        Rank 1 gives shape [1]."""
    def axis_aligned_bbox_transform(self, x: TensorLike, deltas: TensorLike, batch_indexes: TensorLike, image_sizes: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Refines each box [x1, y1, x2, y2] of `x` once for each class, by [dx, dy, dw, dh].

        The centre moves by dx widths and dy heights, and the size grows by exp(dw) and exp(dh). The
        result is clipped to the [height, width] of the box's image."""
    def bidirectional_sequence_lstm(self, x: TensorLike, *, fw_input_to_input_weights: TensorLike | None = None, fw_input_to_forget_weights: TensorLike, fw_input_to_cell_weights: TensorLike, fw_input_to_output_weights: TensorLike, fw_recurrent_to_input_weights: TensorLike | None = None, fw_recurrent_to_forget_weights: TensorLike, fw_recurrent_to_cell_weights: TensorLike, fw_recurrent_to_output_weights: TensorLike, fw_cell_to_input_weights: TensorLike | None = None, fw_cell_to_forget_weights: TensorLike | None = None, fw_cell_to_output_weights: TensorLike | None = None, fw_input_gate_bias: TensorLike | None = None, fw_forget_gate_bias: TensorLike, fw_cell_gate_bias: TensorLike, fw_output_gate_bias: TensorLike, fw_projection_weights: TensorLike | None = None, fw_projection_bias: TensorLike | None = None, bw_input_to_input_weights: TensorLike | None = None, bw_input_to_forget_weights: TensorLike, bw_input_to_cell_weights: TensorLike, bw_input_to_output_weights: TensorLike, bw_recurrent_to_input_weights: TensorLike | None = None, bw_recurrent_to_forget_weights: TensorLike, bw_recurrent_to_cell_weights: TensorLike, bw_recurrent_to_output_weights: TensorLike, bw_cell_to_input_weights: TensorLike | None = None, bw_cell_to_forget_weights: TensorLike | None = None, bw_cell_to_output_weights: TensorLike | None = None, bw_input_gate_bias: TensorLike | None = None, bw_forget_gate_bias: TensorLike, bw_cell_gate_bias: TensorLike, bw_output_gate_bias: TensorLike, bw_projection_weights: TensorLike | None = None, bw_projection_bias: TensorLike | None = None, fw_output_state: TensorLike, fw_cell_state: TensorLike, bw_output_state: TensorLike, bw_cell_state: TensorLike, aux_input: TensorLike | None = None, fw_aux_input_to_input_weights: TensorLike | None = None, fw_aux_input_to_forget_weights: TensorLike | None = None, fw_aux_input_to_cell_weights: TensorLike | None = None, fw_aux_input_to_output_weights: TensorLike | None = None, bw_aux_input_to_input_weights: TensorLike | None = None, bw_aux_input_to_forget_weights: TensorLike | None = None, bw_aux_input_to_cell_weights: TensorLike | None = None, bw_aux_input_to_output_weights: TensorLike | None = None, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'tanh', cell_clip: float | Value = 0.0, proj_clip: float | Value = 0.0, merge_outputs: bool | Value = False, time_major: bool | Value = False, fw_input_layer_norm_weights: TensorLike | None = None, fw_forget_layer_norm_weights: TensorLike | None = None, fw_cell_layer_norm_weights: TensorLike | None = None, fw_output_layer_norm_weights: TensorLike | None = None, bw_input_layer_norm_weights: TensorLike | None = None, bw_forget_layer_norm_weights: TensorLike | None = None, bw_cell_layer_norm_weights: TensorLike | None = None, bw_output_layer_norm_weights: TensorLike | None = None, out: Spec | Sequence[Spec] | None = None) -> Any:
        """Two LSTM layers over a sequence: one from its start (fw), and one from its end (bw).

        x is [time, batch, input size] if time_major, else [batch, time, input size]. With auxiliary
        weights, both layers read aux_input as well as x; without them, an aux_input replaces x for
        the backward layer. merge_outputs joins both results along the last axis of fw_output, and
        bw_output is then absent or unused. Each layer's state after its last step may follow."""
    def bidirectional_sequence_rnn(self, x: TensorLike, fw_weights: TensorLike, fw_recurrent_weights: TensorLike, fw_bias: TensorLike, fw_hidden_state: TensorLike, bw_weights: TensorLike, bw_recurrent_weights: TensorLike, bw_bias: TensorLike, bw_hidden_state: TensorLike, *, aux_input: TensorLike | None = None, fw_aux_weights: TensorLike | None = None, bw_aux_weights: TensorLike | None = None, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'none', time_major: bool | Value = False, merge_outputs: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Any:
        """Two RNN layers over a sequence: one from its start (fw), and one from its end (bw).

        x is [time, batch, input size] if time_major, else [batch, time, input size]. With auxiliary
        weights, both layers read aux_input as well as x; without them, an aux_input replaces x for
        the backward layer. merge_outputs joins both results along the last axis of fw_output, and
        there is then no bw_output. Each layer's state after its last step may follow."""
    def box_with_nms_limit(self, x: TensorLike, rois: TensorLike, batch_indexes: TensorLike, score_threshold: float | Value, *, max_detections: int | Value = -1, nms_kernel: Literal['hard', 'linear', 'gaussian'] | int | Value = 'hard', iou_threshold: float | Value = 0.5, sigma: float | Value = 0.5, nms_score_threshold: float | Value, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value, Value, Value]:
        """Non-maximum suppression for each image and each class but the background, class 0.

        `x` has scores [box, class] and `rois` a box [x1, y1, x2, y2] for each. Of those that score
        above `score_threshold`, the best is taken repeatedly. Each time the other scores are scaled:
        from `iou_threshold` on by 0 (HARD) or 1 - IoU (LINEAR), or by exp(-IoU^2 / sigma) (GAUSSIAN).
        Those below `nms_score_threshold` are then dropped. An image keeps its `max_detections` best,
        or all if that is negative. Results are ordered by image, class and falling score."""
    def cast(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The stored values of x in the output's type; scale and zeroPoint are ignored on both sides.

        An integer type takes them truncated toward zero, and clamped to its range. The types that
        HAL 1.3 adds are cast only to themselves."""
    def channel_shuffle(self, x: TensorLike, num_groups: int | Value, *, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Cuts `axis` into equal groups and interleaves them: all their first entries, and so on."""
    def detection_postprocessing(self, x: TensorLike, deltas: TensorLike, anchors: TensorLike, *, scale_y: float | Value = 1.0, scale_x: float | Value = 1.0, scale_height: float | Value = 1.0, scale_width: float | Value = 1.0, regular_nms: bool | Value = False, max_detections: int | Value, max_classes_per_detection: int | Value = 1, max_detections_per_class: int | Value = 100, score_threshold: float | Value = 0.0, iou_threshold: float | Value, background_in_labels: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value, Value, Value]:
        """Decodes boxes [y1, x1, y2, x2], and keeps the best by hard non-maximum suppression.

        `x` has scores [batch, anchor, class], where class 0 is the background and is ignored. Anchors
        [y, x, height, width] are moved and resized by deltas [dy, dx, dh, dw] over the four scales.
        Regular suppression treats each class alone and gives `max_detections` results. Otherwise each
        of `max_detections` boxes is listed with its `max_classes_per_detection` best classes.
        `counts` says how many results of each image are valid; the others are zeros."""
    def equal(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x == y, broadcast. Quantized tensors are compared by their real values."""
    def exp(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """e to the power of x."""
    def expand_dims(self, x: TensorLike, axis: int | Value, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Inserts an extent of 1, which becomes axis `axis` of the result."""
    def gather(self, x: TensorLike, *, axis: int | Value = 0, indices: TensorLike, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Picks the slices of x at `indices` along `axis`, which the axes of `indices` replace."""
    def generate_proposals(self, x: TensorLike, deltas: TensorLike, anchors: TensorLike, image_sizes: TensorLike, *, height_ratio: float | Value = 1.0, width_ratio: float | Value = 1.0, pre_nms_limit: int | Value = -1, post_nms_limit: int | Value = -1, iou_threshold: float | Value, min_size: float | Value = 0.0, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value, Value]:
        """Proposes boxes from the scores `x` of each anchor at each cell of a feature map.

        Anchors [x1, y1, x2, y2] are shifted by their cell's position times the ratios, and refined
        as in AXIS_ALIGNED_BBOX_TRANSFORM. Of each image's `pre_nms_limit` best boxes, those wider and
        higher than `min_size` go through hard non-maximum suppression, which keeps `post_nms_limit`
        at most. A limit below 1 is no limit. Results are ordered by image, then by falling score."""
    def greater(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x > y, broadcast. Quantized tensors are compared by their real values."""
    def greater_equal(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x >= y, broadcast. Quantized tensors are compared by their real values."""
    def grouped_conv_2d(self, x: TensorLike, filter: TensorLike, bias: TensorLike, *, padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, num_groups: int | Value, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Splits input and output channels into `num_groups` runs, and convolves each pair apart.

        The filter is [depth_out, height, width, depth_in / num_groups]. A bias is added."""
    def heatmap_max_keypoint(self, x: TensorLike, boxes: TensorLike, *, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """The score and position [x, y] of the peak of each square heatmap of each box.

        A quadratic is fitted around the first highest cell, with the map mirrored at its edges. The
        peak moves towards the quadratic's by at most 1.5 cells along an axis, or not at all if the
        fit is singular. Its position is then scaled into the box [x1, y1, x2, y2]."""
    def instance_normalization(self, x: TensorLike, *, gamma: float | Value = 1.0, beta: float | Value = 0.0, epsilon: float | Value = 1e-05, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """gamma * (x - mean) / sqrt(variance + epsilon) + beta.

        Each channel of each image has its own mean and variance, taken over height and width."""
    def less(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x < y, broadcast. Quantized tensors are compared by their real values."""
    def less_equal(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x <= y, broadcast. Quantized tensors are compared by their real values."""
    def log(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The natural logarithm of x."""
    def logical_and(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x and y, broadcast."""
    def logical_not(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """True where x is false, and false where it is true."""
    def logical_or(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x or y, broadcast."""
    def log_softmax(self, x: TensorLike, *, beta: float | Value = 1.0, axis: int | Value = -1, out: Spec | Sequence[Spec] | None = None) -> Value:
        """beta * x - log(sum(exp(beta * x))), with the sum along `axis`. `beta` is positive."""
    def maximum(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The larger of x and y, broadcast. Each operand may have its own quantization."""
    def minimum(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The smaller of x and y, broadcast. Each operand may have its own quantization."""
    def neg(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """-x."""
    def not_equal(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x != y, broadcast. Quantized tensors are compared by their real values."""
    def pad_v2(self, x: TensorLike, paddings: TensorLike, pad_value: float | Value, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Adds paddings[i, 0] copies of `pad_value` before and paddings[i, 1] after each axis i.

        For a quantized tensor `pad_value` is a stored value, not a real one."""
    def pow(self, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x to the power of y, broadcast."""
    def prelu(self, x: TensorLike, alpha: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x where it is at least 0, and alpha * x elsewhere. x and alpha broadcast."""
    def quantize(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """round(x / scale) + zeroPoint, clamped to the output's range. Halves round away from zero."""
    def quantized_16bit_lstm(self, x: TensorLike, input_to_input_weights: TensorLike, input_to_forget_weights: TensorLike, input_to_cell_weights: TensorLike, input_to_output_weights: TensorLike, recurrent_to_input_weights: TensorLike, recurrent_to_forget_weights: TensorLike, recurrent_to_cell_weights: TensorLike, recurrent_to_output_weights: TensorLike, input_gate_bias: TensorLike, forget_gate_bias: TensorLike, cell_gate_bias: TensorLike, output_gate_bias: TensorLike, cell_state: TensorLike, output_state: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """One step of a plain LSTM layer with tanh, in 16-bit fixed point.

        All weights share one scale and zeroPoint. As on Android, each gate multiplies the row
        [x, output_state] by the row [recurrent weights, input weights], in those opposite orders.
        For the textbook result, lay the input weights out first and split each row after the first
        `output size` columns."""
    def random_multinomial(self, x: TensorLike, sample_count: int | Value, seeds: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """For each row of logits, sample_count classes drawn with the probabilities softmax(x).

        The same two seeds give the same samples, unless both are 0. A class whose logit is not
        finite is never drawn."""
    def reduce_all(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Whether every value is true along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def reduce_any(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Whether some value is true along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def reduce_max(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The largest value along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def reduce_min(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The smallest value along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def reduce_prod(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The product along `axes`, which may repeat. A factor of 0 gives 0, even beside an infinity.

        The axes stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def reduce_sum(self, x: TensorLike, axes: TensorLike, *, keep_dims: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The sum along `axes`, which may repeat.

        They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1]."""
    def roi_align(self, x: TensorLike, rois: TensorLike, batch_indexes: TensorLike, output_height: int | Value, output_width: int | Value, *, height_ratio: float | Value = 1.0, width_ratio: float | Value = 1.0, height_samples: int | Value = 0, width_samples: int | Value = 0, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Resamples regions [x1, y1, x2, y2] of the feature map `x` by averaging.

        A region's corners are divided by the ratios and must lie on the map. It is made at least one
        cell wide and high, and cut into output_height x output_width bins. Each bin is the mean of a
        grid of bilinearly interpolated points; 0 samples means the bin's size, rounded up."""
    def roi_pooling(self, x: TensorLike, rois: TensorLike, batch_indexes: TensorLike, output_height: int | Value, output_width: int | Value, *, height_ratio: float | Value = 1.0, width_ratio: float | Value = 1.0, nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Resamples regions [x1, y1, x2, y2] of the feature map `x` by taking maxima.

        A region's corners are divided by the ratios and must lie on the map. They are rounded to
        cells, both included, and the region is cut into output_height x output_width bins. Each bin
        is the maximum of the cells that it touches, or zero if it has none on the map."""
    def rsqrt(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """1 / sqrt(x). A quantized output has a scale and zeroPoint of its own.

        The HAL gives no result for a quantized x of 0 or less. Here, as on Android, it is the largest."""
    def select(self, condition: TensorLike, x: TensorLike, y: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x where `condition` is true and y elsewhere, all of one shape.

        Each operand may have its own quantization."""
    def sin(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The sine of x, which is in radians."""
    def slice(self, x: TensorLike, begin: TensorLike, size: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Takes size[i] entries from begin[i] on, along each axis i. A size of -1 takes the rest."""
    def split(self, x: TensorLike, axis: int | Value, num_splits: int | Value, *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, ...]:
        """Cuts x along `axis` into `num_splits` equal parts, one for each output."""
    def sqrt(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The square root of x."""
    def tile(self, x: TensorLike, multiples: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Repeats the whole of x multiples[i] times along each axis i."""
    def topk_v2(self, x: TensorLike, k: int | Value, *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value]:
        """The `k` largest values along the last axis, largest first, and their indices.

        Of equal values, the one with the higher index comes first."""
    def transpose_conv_2d(self, x: TensorLike, filter: TensorLike, bias: TensorLike, *, output_shape: TensorLike = ..., padding: Literal['none', 'same', 'valid'] | int | Value = 'valid', padding_left: int | Value = 0, padding_right: int | Value = 0, padding_top: int | Value = 0, padding_bottom: int | Value = 0, stride_width: int | Value = 1, stride_height: int | Value = 1, activation: Literal['none', 'relu', 'relu1', 'relu6'] | int | Value = 'none', nchw: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Sums each pixel times a filter [depth_out, height, width, depth_in], and adds a bias.

        Neighbouring pixels land a stride apart, and the padding is cut off, so an extent comes out
        as (input - 1) * stride + filter - padding. Negative padding at the right or bottom extends
        the output. `output_shape` serves to work out the padding of SAME."""
    def unidirectional_sequence_lstm(self, x: TensorLike, *, input_to_input_weights: TensorLike | None = None, input_to_forget_weights: TensorLike, input_to_cell_weights: TensorLike, input_to_output_weights: TensorLike, recurrent_to_input_weights: TensorLike | None = None, recurrent_to_forget_weights: TensorLike, recurrent_to_cell_weights: TensorLike, recurrent_to_output_weights: TensorLike, cell_to_input_weights: TensorLike | None = None, cell_to_forget_weights: TensorLike | None = None, cell_to_output_weights: TensorLike | None = None, input_gate_bias: TensorLike | None = None, forget_gate_bias: TensorLike, cell_gate_bias: TensorLike, output_gate_bias: TensorLike, projection_weights: TensorLike | None = None, projection_bias: TensorLike | None = None, output_state: TensorLike, cell_state: TensorLike, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'tanh', cell_clip: float | Value = 0.0, proj_clip: float | Value = 0.0, time_major: bool | Value = False, input_layer_norm_weights: TensorLike | None = None, forget_layer_norm_weights: TensorLike | None = None, cell_layer_norm_weights: TensorLike | None = None, output_layer_norm_weights: TensorLike | None = None, out: Spec | Sequence[Spec] | None = None) -> Value:
        """LSTM's output at every step of a sequence, starting from the given state.

        x is [time, batch, input size] if time_major, else [batch, time, input size]. The output has
        the same layout. The state after the last step may follow it."""
    def unidirectional_sequence_rnn(self, x: TensorLike, weights: TensorLike, recurrent_weights: TensorLike, bias: TensorLike, hidden_state: TensorLike, *, activation: Literal['none', 'relu', 'relu1', 'relu6', 'tanh', 'sigmoid'] | int | Value = 'none', time_major: int | Value = 0, out: Spec | Sequence[Spec] | None = None) -> Value:
        """RNN's output at every step of a sequence, starting from hidden_state.

        x is [time, batch, input size] if time_major is 1, and [batch, time, input size] if it is 0.
        The output has the same layout. The state after the last step may be a second output."""
    def resize_nearest_neighbor(self, x: TensorLike, *, output_width: int | Value = ..., output_height: int | Value = ..., width_scale: float | Value = ..., height_scale: float | Value = ..., nchw: bool | Value = False, align_corners: bool | Value = False, half_pixel_centers: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Resizes an image by repeating and dropping cells.

        The new size is given, or is the old one times a scale, rounded down. Output cell i copies
        input cell floor(i * old / new). `align_corners` makes the first and last cells of both
        coincide, and rounds to the nearest; `half_pixel_centers` measures from the cells' centres."""
    def quantized_lstm(self, x: TensorLike, *, input_to_input_weights: TensorLike | None = None, input_to_forget_weights: TensorLike, input_to_cell_weights: TensorLike, input_to_output_weights: TensorLike, recurrent_to_input_weights: TensorLike | None = None, recurrent_to_forget_weights: TensorLike, recurrent_to_cell_weights: TensorLike, recurrent_to_output_weights: TensorLike, cell_to_input_weights: TensorLike | None = None, cell_to_forget_weights: TensorLike | None = None, cell_to_output_weights: TensorLike | None = None, input_gate_bias: TensorLike | None = None, forget_gate_bias: TensorLike, cell_gate_bias: TensorLike, output_gate_bias: TensorLike, projection_weights: TensorLike | None = None, projection_bias: TensorLike | None = None, output_state: TensorLike, cell_state: TensorLike, input_layer_norm_weights: TensorLike | None = None, forget_layer_norm_weights: TensorLike | None = None, cell_layer_norm_weights: TensorLike | None = None, output_layer_norm_weights: TensorLike | None = None, cell_clip: float | Value = 0.0, proj_clip: float | Value = 0.0, input_intermediate_scale: float | Value = 0.000244140625, forget_intermediate_scale: float | Value = 0.000244140625, cell_intermediate_scale: float | Value = 0.000244140625, output_intermediate_scale: float | Value = 0.000244140625, hidden_zero_point: int | Value = 0, hidden_scale: float | Value, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, Value, Value]:
        """One step of an LSTM layer with tanh, in integers. Its options are those of LSTM.

        The cell state's scale is a power of two from 2^-15 to 2^-9. A gate's sums are int16 of its
        intermediate scale, which should be 2^-12 without layer normalization. A gate's bias counts
        steps of x's scale times its input weights' or, with layer normalization, of 2^-10 times those
        weights' scale. The hidden state is int8; it is projected, or else is the output as it stands.

        Android's own executor differs where it departs from the specification: it drops the biases
        without layer normalization, gives peepholes the wrong cell state, subtracts
        hidden_zero_point, and measures proj_clip in the scale of the projection weights."""
    def if_(self, condition: TensorLike, then_model: Model | ModelBuilder, else_model: Model | ModelBuilder, x: Sequence[TensorLike], *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, ...]:
        """Runs `then_model` on x if `condition`, of shape [1], is true, and otherwise `else_model`.

        The inputs and outputs of both subgraphs match x and the outputs in type, shape and
        quantization. Every extent must be declared, except on an output of the whole model.
        Subgraphs nest at most 32 deep."""
    def while_(self, condition_model: Model | ModelBuilder, body_model: Model | ModelBuilder, x: Sequence[TensorLike], *, out: Spec | Sequence[Spec] | None = None) -> tuple[Value, ...]:
        """Runs `body_model` for as long as `condition_model` gives true, as a TENSOR_BOOL8 [1].

        Both take all of x. The body's outputs replace the leading values of x for the next iteration,
        and the leading ones of those are the outputs at the end. The body's other outputs are
        state-only, and the rest of x is input-only.

        Corresponding operands match in type, shape and quantization. Every extent must be declared,
        except on an output of the whole model. A loop that outlasts the execution's loop timeout ends
        with MISSED_DEADLINE_TRANSIENT. Subgraphs nest at most 32 deep."""
    def elu(self, x: TensorLike, *, alpha: float | Value = 1.0, out: Spec | Sequence[Spec] | None = None) -> Value:
        """max(0, x) + min(0, alpha * (exp(x) - 1))."""
    def hard_swish(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """x * max(0, min(6, x + 3)) / 6. A quantized output has its own scale and zeroPoint."""
    def fill(self, shape: TensorLike, value: float | Value, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """A tensor of the given shape in which every element is `value`, and of its type."""
    def rank(self, x: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """The number of axes of x, as a scalar."""
    def batch_matmul(self, x: TensorLike, y: TensorLike, *, adj_x: bool | Value = False, adj_y: bool | Value = False, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Multiplies the matrices in the last two axes of x and y, each transposed if its flag is set.

        Both have one rank, from 2 to 4, and the same extents on the other axes: nothing broadcasts.
        Each quantized operand has a scale and zeroPoint of its own."""
    def pack(self, axis: int | Value, x: Sequence[TensorLike], *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Stacks tensors of one shape along a new axis, which becomes axis `axis` of the result.

        All of them have the output's scale and zeroPoint."""
    def mirror_pad(self, x: TensorLike, paddings: TensorLike, mode: Literal['reflect', 'symmetric'] | int | Value, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Adds paddings[i, 0] mirrored values before and paddings[i, 1] after each axis i.

        Two after [1, 2, 3] are 2, 1 with REFLECT, and 3, 2 with SYMMETRIC. No padding may be longer
        than the values that there are to mirror."""
    def reverse(self, x: TensorLike, axis: TensorLike, *, out: Spec | Sequence[Spec] | None = None) -> Value:
        """Reverses the order along one axis of x, whose rank is at most 8.

        `axis` is a tensor of one value, which is not negative."""
