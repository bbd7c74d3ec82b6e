#include "tool/steps/op_names.h"

#include "base/kernel_names.h"
#include "base/text.h"

#include <string.h>

/* Names are given without "aten::", which older PyTorch leaves out, and without the underscore of
 * an in-place form. Recordings name the outermost operator, and other traces may name the inner
 * one, so both are here. Random ops are replayed from the generator's saved state. */
static const char allowed[] =
    /* casts and copies */
    " to _to_copy type_as clone contiguous reshape flatten cat _cat concat stack pad"
    " constant_pad_nd repeat repeat_interleave roll flip tril triu embedding index index_select"
    " gather"
    /* elementwise */
    " add sub rsub mul div true_divide neg abs pow square sqrt rsqrt reciprocal exp log log1p erf"
    " sin cos clamp clamp_min clamp_max maximum minimum where masked_fill addcmul addcdiv lerp"
    " relu relu6 leaky_relu elu gelu silu mish glu sigmoid tanh softplus hardtanh hardswish"
    " hardsigmoid threshold"
    /* dropout; DTR's logs misspell it */
    " dropout native_dropout _fused_dropout _fused_droupout_"
    /* reductions and norms */
    " sum mean var softmax _softmax _safe_softmax log_softmax _log_softmax layer_norm"
    " native_layer_norm group_norm native_group_norm rms_norm _fused_rms_norm batch_norm"
    " native_batch_norm cudnn_batch_norm miopen_batch_norm _batch_norm_impl_index instance_norm"
    /* pooling and resampling */
    " max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices avg_pool1d"
    " avg_pool2d avg_pool3d adaptive_avg_pool2d _adaptive_avg_pool2d upsample_nearest2d"
    " upsample_bilinear2d pixel_shuffle"
    /* products, convolutions and attention */
    " linear matmul mm bmm addmm baddbmm _grouped_mm einsum"
    " conv1d conv2d conv3d conv_transpose1d"
    " conv_transpose2d conv_transpose3d convolution _convolution cudnn_convolution"
    " cudnn_convolution_transpose mkldnn_convolution scaled_dot_product_attention"
    " _scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu"
    " _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention"
    /* G10's traces */
    " Add_Forward Subtract_Forward Multiply_Forward Divide_Forward Power_Forward Sqrt_Forward"
    " Sum_Forward Erf_Forward Tanh_Forward ReLU_Forward Dropout_Forward Softmax_Forward"
    " SoftmaxBasic_Forward BatchNorm2d_Forward MaxPool2d_Forward AvgPool2d_Forward"
    " AdaptiveAvgPool2d_Forward Concat_Forward Linear_Forward BatchMatMul_Forward Conv2d_Forward ";

static bool is_allowed(const char *name, size_t length) {
    for (const char *word = allowed + 1; *word; word += strcspn(word, " ") + 1)
        if (strcspn(word, " ") == length && strncmp(word, name, length) == 0)
            return true;
    return false;
}

ebb_op_traits ebb_op_traits_of(const char *name) {
    ebb_op_traits traits = {.from_aten = ebb_has_prefix(name, "aten::"),
                            .compiled = ebb_is_inductor_kernel(name)};
    name += traits.from_aten ? strlen("aten::") : 0;
    size_t length = strlen(name);
    traits.allowed = is_allowed(name, length);
    traits.in_place = !traits.allowed && (ebb_has_suffix(name, "_") || strstr(name, "_out") ||
                                          ebb_has_prefix(name, "_fused_"));
    if (traits.in_place && ebb_has_suffix(name, "_"))
        traits.allowed = is_allowed(name, length - 1);
    traits.statistics = (strstr(name, "batch_norm") || strstr(name, "instance_norm") ||
                         strstr(name, "BatchNorm")) &&
                        !strcasestr(name, "backward");
    return traits;
}
