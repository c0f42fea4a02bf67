/* For the requests. Most changes to raw protobuf spoil it, so this mostly changes one field. */
#include "proto/wsd.pb-c.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/input.h"

static size_t random_below(size_t limit)
{
    return (size_t)random() % limit;
}

static size_t size_of_value(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_SINT64:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static void change_number(void *value, size_t size)
{
    const uint8_t byte = random_below(2) ? random_below(8) : random_below(UINT8_MAX);
    const uint64_t number = input_number(&(struct input){ &byte, 1 });
    if (random_below(4) == 0)
        LLVMFuzzerMutate(value, size, size);
    else if (size == sizeof number)
        *(uint64_t *)value = number;
    else
        *(uint32_t *)value = (uint32_t)number;
}

static void change_bytes(ProtobufCBinaryData *bytes)
{
    const size_t room = bytes->len + 16;
    CHECK((bytes->data = realloc(bytes->data, room)));
    bytes->len = LLVMFuzzerMutate(bytes->data, bytes->len, room);
}

/* One of a repeated field's, which may be new. */
static void *pick_element(const ProtobufCFieldDescriptor *field, char **array, size_t *count)
{
    const size_t size = size_of_value(field);
    if (*count && random_below(8))
        return *array + random_below(*count) * size;
    CHECK((*array = reallocarray(*array, *count + 1, size)));
    void *element = memset(*array + (*count)++ * size, 0, size);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        *(ProtobufCMessage **)element = protobuf_c_message_unpack(field->descriptor, NULL, 0, NULL);
    return element;
}

/* Changes one of its fields, or returns a message within it to go on with. */
static ProtobufCMessage *change_field(ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (!type->n_fields)
        return NULL;
    const ProtobufCFieldDescriptor *field = &type->fields[random_below(type->n_fields)];
    void *value = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return NULL;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        value = pick_element(field, value, quantifier);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return *(ProtobufCMessage **)value;

    if (field->label == PROTOBUF_C_LABEL_OPTIONAL)
        *(protobuf_c_boolean *)quantifier = 1;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        change_bytes(value);
    else
        change_number(value, size_of_value(field));
    return NULL;
}

static struct input pick_step(struct input input)
{
    struct input picked = input;
    for (size_t seen = 1; input.size; seen++) {
        const struct input step = input_step(&input);
        if (random_below(seen) == 0)
            picked = step;
    }
    return picked;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    srandom(seed);
    struct input step = pick_step((struct input){ data, size });
    input_byte(&step);
    Wsd__Request *request =
        random_below(4) ? wsd__request__unpack(NULL, step.size, step.data) : NULL;
    if (!request)
        return LLVMFuzzerMutate(data, size, room);

    for (ProtobufCMessage *message = &request->base; message;)
        message = change_field(message);
    const size_t start = (size_t)(step.data - data), end = start + step.size;
    const size_t new_end = start + wsd__request__get_packed_size(request);
    if (new_end + size - end <= room) {
        memmove(data + new_end, data + end, size - end);
        wsd__request__pack(request, data + start);
        size = new_end + size - end;
    }
    wsd__request__free_unpacked(request, NULL);
    return size;
}
