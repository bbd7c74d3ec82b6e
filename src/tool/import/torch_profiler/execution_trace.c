/* Schema 1.0.1 has flat nodes. Later ones group a node's values with their shapes and strides, and
 * move the rest into a list of attributes. */
#include "tool/import/torch_profiler/execution_trace.h"

#include "tool/import/torch_profiler/call_stacks.h"

#include <inttypes.h>

enum { TENSOR_ID, STORAGE, OFFSET, ELEMENTS, ELEMENT_BYTES, DEVICE, TENSOR_FIELDS };

static const ebb_json_value *find_attribute(const ebb_json_value *node, ebb_profiler_key key) {
    const ebb_json_value *attributes = ebb_json_get(node, EBB_KEY_ATTRS);
    EBB_JSON_EACH (attribute, attributes)
        if (strcmp(ebb_json_get_text(attribute, EBB_KEY_NAME), ebb_profiler_key_names[key]) == 0)
            return ebb_json_get(attribute, EBB_KEY_VALUE);
    return ebb_json_get(node, key);
}

static bool is_tensor(const ebb_json_value *value) {
    if (!value || value->type != EBB_JSON_ARRAY || value->span != TENSOR_FIELDS + 1)
        return false;
    for (size_t field = 0; field < TENSOR_FIELDS; field++)
        if (value[field + 1].type != (field == DEVICE ? EBB_JSON_STRING : EBB_JSON_NUMBER))
            return false;
    return true;
}

static double field_of(const ebb_json_value *tensor, size_t field) {
    return (double)ebb_json_scaled_int(&tensor[field + 1], 0, 0);
}

/* The number of elements from the tensor's first to its last. Returns 0 unless the shape and
 * strides are valid and match the tensor. A double is exact up to the size limit. */
static double spanned_elements(const ebb_json_value *tensor, const ebb_json_value *shape,
                               const ebb_json_value *strides) {
    double count = 1, elements = 1;
    const ebb_json_value *stride = NULL;
    EBB_JSON_EACH (member, shape) {
        stride = ebb_json_next(strides, stride);
        int64_t length = ebb_json_scaled_int(member, 0, 0),
                step = ebb_json_scaled_int(stride, 0, -1);
        if (length < 1 || step < 0)
            return 0;
        count += (double)(length - 1) * (double)step;
        elements *= (double)length;
    }
    bool paired = shape && strides && !ebb_json_next(strides, stride);
    return paired && elements == field_of(tensor, ELEMENTS) ? count : 0;
}

static ebb_status add_tensor(ebb_execution_trace *e, const ebb_json_value *value, double spanned,
                             ebb_execution_tensor tensor, ebb_error *err) {
    const char *device = value[DEVICE + 1].text, *colon = strchr(device, ':');
    long ordinal = colon ? strtol(colon + 1, NULL, 10) : EBB_HOST_ORDINAL;
    double offset = field_of(value, OFFSET), elements = field_of(value, ELEMENTS);
    double bytes = (offset + (spanned > 0 ? spanned : elements)) * field_of(value, ELEMENT_BYTES);
    tensor.storage = (uint64_t)ebb_json_scaled_int(&value[STORAGE + 1], 0, 0);
    if (!tensor.storage || elements < 1 || bytes < 1 || (!colon && strcmp(device, "cpu") != 0))
        return EBB_OK;
    if (colon && (ordinal < 0 || ordinal >= EBB_HOST_ORDINAL))
        return ebb_fail(err, EBB_BAD_INPUT, "device '%.40s' is over the limit of %d devices",
                        device, EBB_HOST_ORDINAL);
    if (bytes > (double)EBB_MAX_BLOCK_BYTES)
        return ebb_fail(err, EBB_BAD_INPUT, "a tensor is over the limit of 1 PiB");
    if (e->tensors.count == EBB_KINETO_MAX_RECORDS)
        return ebb_fail(err, EBB_BAD_INPUT, "it is over the limit of %" PRIu32 " tensors",
                        EBB_KINETO_MAX_RECORDS);
    tensor.extent_bytes = (uint64_t)bytes;
    tensor.device = (uint16_t)ordinal;
    tensor.extent_uncertain = spanned <= 0;
    e->tensor_counts[ordinal]++;
    EBB_PUSH(e->tensors, tensor);
    return EBB_OK;
}

/* Skips one argument of a schema like "add_(Tensor(a!) self, int[2] size=[1, 1]) -> ...", and
 * returns whether the operator writes it. */
static bool skip_argument(const char **schema) {
    bool written = false;
    for (int depth = 0; **schema && depth >= 0;) {
        char character = *(*schema)++;
        depth += (character == '(' || character == '[') - (character == ')' || character == ']');
        written |= character == '!';
        if (character == ',' && !depth) {
            *schema += ebb_has_prefix(*schema, " *,") ? strlen(" *,") : 0;
            return written;
        }
    }
    *schema = "";
    return written;
}

static ebb_status add_values(ebb_execution_trace *e, const ebb_json_value *values,
                             const ebb_json_value *shapes, const ebb_json_value *strides,
                             const char *arguments, ebb_execution_tensor defaults, ebb_error *err) {
    const ebb_json_value *shape = ebb_json_next(shapes, NULL),
                         *stride = ebb_json_next(strides, NULL);
    EBB_JSON_EACH (value, values) {
        if (arguments)
            defaults.written = skip_argument(&arguments);
        EBB_TRY(is_tensor(value)
                    ? add_tensor(e, value, spanned_elements(value, shape, stride), defaults, err)
                    : add_values(e, value, shape, stride, NULL, defaults, err));
        shape = shape ? ebb_json_next(shapes, shape) : NULL;
        stride = stride ? ebb_json_next(strides, stride) : NULL;
    }
    return EBB_OK;
}

static const ebb_json_value *values_of(const ebb_json_value *side) {
    return side && side->type == EBB_JSON_ARRAY ? side : ebb_json_get(side, EBB_KEY_VALUES);
}

static ebb_status add_inputs_or_outputs(ebb_execution_trace *e, const ebb_json_value *side,
                                        const char *arguments, ebb_error *err) {
    return add_values(e, values_of(side), ebb_json_get(side, EBB_KEY_SHAPES),
                      ebb_json_get(side, EBB_KEY_STRIDES), arguments,
                      (ebb_execution_tensor){.is_output = !arguments}, err);
}

static void mark_new_storages(ebb_execution_trace *e, size_t first) {
    ebb_map inputs = {0};
    for (size_t i = first; i < e->tensors.count; i++) {
        ebb_execution_tensor *tensor = &e->tensors.at[i];
        uint32_t input = ebb_map_get(&inputs, tensor->storage);
        if (!tensor->is_output)
            ebb_map_put(&inputs, tensor->storage, (uint32_t)i);
        else if (input == EBB_NONE)
            tensor->is_new_storage = true;
        else
            tensor->widened = tensor->extent_bytes > e->tensors.at[input].extent_bytes;
    }
    ebb_map_free(&inputs);
}

ebb_status ebb_execution_trace_add_node(ebb_execution_trace *execution, const ebb_json_value *node,
                                        ebb_error *err) {
    const ebb_json_value *inputs = ebb_json_get(node, EBB_KEY_INPUTS);
    const ebb_json_value *schema = find_attribute(node, EBB_KEY_SCHEMA);
    const ebb_json_value *first = ebb_json_next(values_of(inputs), NULL);
    const char *arguments = schema ? strchr(schema->text, '(') : NULL;
    int64_t id = ebb_json_get_int(node, EBB_KEY_ID, -1);
    if (id < 0 || !inputs) /* not an execution trace's node */
        return EBB_OK;
    if (execution->nodes.count == EBB_KINETO_MAX_RECORDS)
        return ebb_fail(err, EBB_BAD_INPUT, "it is over the limit of %" PRIu32 " nodes",
                        EBB_KINETO_MAX_RECORDS);
    size_t before = execution->tensors.count;
    EBB_TRY(add_inputs_or_outputs(execution, inputs, arguments ? arguments + 1 : "", err));
    EBB_TRY(add_inputs_or_outputs(execution, ebb_json_get(node, EBB_KEY_OUTPUTS), NULL, err));
    mark_new_storages(execution, before);
    EBB_PUSH(execution->nodes,
             {id,
              ebb_json_get_int(node, EBB_KEY_CTRL_DEPS, ebb_json_get_int(node, EBB_KEY_PARENT, -1)),
              ebb_names_add(&execution->names, ebb_json_get_text(node, EBB_KEY_NAME)),
              (uint32_t)ebb_json_scaled_int(find_attribute(node, EBB_KEY_RF_ID), 0, 0),
              is_tensor(first) ? (uint32_t)ebb_json_scaled_int(&first[ELEMENTS + 1], 0, 0) : 0,
              (uint32_t)before, (uint32_t)(execution->tensors.count - before),
              .has_schema = arguments != NULL});
    return EBB_OK;
}

static int by_id(const void *left, const void *right) {
    const ebb_execution_node *a = left, *b = right;
    EBB_ORDER_BY(a->id, b->id);
    return EBB_COMPARE(a->first_tensor, b->first_tensor);
}

void ebb_execution_trace_finish(ebb_execution_trace *execution) {
    EBB_SORT(execution->nodes, by_id);
    ebb_execution_node *nodes = execution->nodes.at;
    ebb_map earlier = {0};
    for (uint32_t i = 0; i < execution->nodes.count; i++) {
        nodes[i].parent = ebb_map_get(&earlier, (uint64_t)nodes[i].parent_id);
        nodes[i].last = i;
        ebb_map_put(&earlier, (uint64_t)nodes[i].id, i);
    }
    for (size_t i = execution->nodes.count; i-- > 0;)
        if (nodes[i].parent != EBB_NONE)
            nodes[nodes[i].parent].last = EBB_MAX(nodes[nodes[i].parent].last, nodes[i].last);
    ebb_map_free(&earlier);
}

void ebb_execution_trace_free(ebb_execution_trace *execution) {
    ebb_names_free(&execution->names);
    free(execution->nodes.at);
    free(execution->tensors.at);
    *execution = (ebb_execution_trace){0};
}
