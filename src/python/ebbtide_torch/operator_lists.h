// The ATen operators that the adapter treats specially, by name. A name stands for all its
// overloads, and for its in-place form too.
#ifndef EBBTIDE_TORCH_OPERATOR_LISTS_H
#define EBBTIDE_TORCH_OPERATOR_LISTS_H

#include <string>
#include <string_view>

namespace ebbtide::lists {

// These only call other operators, which are reported in their place. An overload that has a kernel
// of its own is an exception.
constexpr std::string_view COMPOSITE =
    // casts, copies and views
    " to type_as contiguous reshape reshape_as flatten ravel concat concatenate hstack vstack pad"
    " repeat_interleave tile swapaxes swapdims broadcast_to"
    // elementwise
    " true_divide multiply divide subtract negative square clip relu6 selu prelu log_sigmoid where"
    " __and__ __or__"
    // dropout
    " dropout feature_dropout alpha_dropout feature_alpha_dropout"
    // reductions and norms
    " var std var_mean std_mean softmax log_softmax layer_norm group_norm rms_norm _fused_rms_norm"
    " batch_norm _batch_norm_impl_index instance_norm linalg_norm cosine_similarity"
    // pooling and resampling
    " max_pool1d_with_indices max_pool2d max_pool3d avg_pool1d adaptive_avg_pool1d"
    " adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d upsample_nearest1d"
    " upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d"
    " upsample_bicubic2d upsample_trilinear3d"
    // products, convolutions and attention
    " linear matmul einsum outer tensordot conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
    " conv_transpose3d _convolution_mode scaled_dot_product_attention"
    " _scaled_dot_product_attention_math"
    // losses
    " cross_entropy_loss nll_loss nll_loss_nd l1_loss kl_div ";

// These give the same bits when they are run again, and on a GPU they do not wait for it. A test
// replays each one.
constexpr std::string_view REPLAYABLE =
    // constants
    " zeros ones full arange zeros_like ones_like full_like fill zero"
    // casts and copies
    " _to_copy clone copy cat stack constant_pad_nd reflection_pad2d replication_pad2d repeat roll"
    " flip tril triu embedding index index_select gather pixel_shuffle"
    // elementwise
    " add sub rsub mul div neg abs pow sqrt rsqrt reciprocal exp log log1p erf sin cos clamp"
    " clamp_min clamp_max maximum minimum where masked_fill addcmul addcdiv lerp eq ne lt le gt ge"
    " logical_not bitwise_not bitwise_and bitwise_or relu leaky_relu elu gelu silu mish glu sigmoid"
    " tanh softplus hardtanh hardswish hardsigmoid threshold _prelu_kernel"
    // random numbers
    " native_dropout bernoulli uniform normal rand randn rand_like randn_like"
    // reductions and norms
    " sum mean var amax linalg_vector_norm _softmax _safe_softmax _log_softmax native_layer_norm"
    " native_group_norm _fused_rms_norm native_batch_norm cudnn_batch_norm"
    // pooling and resampling
    " max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d _adaptive_avg_pool2d"
    " adaptive_max_pool2d upsample_nearest1d upsample_nearest2d upsample_nearest3d"
    " upsample_bilinear2d upsample_bicubic2d"
    // products, convolutions and attention
    " mm bmm addmm baddbmm mv convolution _scaled_dot_product_flash_attention"
    " _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention"
    " _scaled_dot_product_cudnn_attention ";

// In place, these do not read their first argument.
constexpr std::string_view OVERWRITING = " copy fill zero bernoulli uniform normal ";

// With a tensor in place of a number, these wait for the GPU to learn its value, or to check it.
constexpr std::string_view ONLY_WITH_NUMBERS = " fill masked_fill normal ";

// The arguments that operators write to without saying so in their schemas.
constexpr std::string_view STATISTICS = " running_mean running_var ";
constexpr std::string_view LIBRARY_STATE =
    " dropout_state reserve reserveSpace reservedSpace workspace ";

inline bool has(std::string_view list, std::string_view name) {
    return list.find(' ' + std::string(name) + ' ') != std::string_view::npos;
}

} // namespace ebbtide::lists

#endif
