/*
 * In place of the generated proto/wsd.pb-c.h: the doorbell, and the names that other headers
 * mention.
 */
#pragma once

#include <stdint.h>

typedef struct {
    int has_priority, has_seat;
    int64_t priority;
    uint32_t seat;
} Wsd__Doorbell;

typedef struct {
    int base;
    enum {
        WSD__REQUEST__BODY_DOORBELL = 1
    } body_case;
    Wsd__Doorbell *doorbell;
} Wsd__Request;

#define WSD__DOORBELL__INIT                 ((Wsd__Doorbell){ 0 })
#define PROTOBUF_C_MESSAGE_INIT(descriptor) 0

typedef struct ProtobufCMessage ProtobufCMessage;
typedef struct ProtobufCBinaryData ProtobufCBinaryData;
typedef struct Wsd__Bundle Wsd__Bundle;
typedef struct Wsd__SharedObject Wsd__SharedObject;
typedef struct Wsd__Reply Wsd__Reply;
typedef int Wsd__Reply__BodyCase;

void wsd__reply__free_unpacked(Wsd__Reply *reply, void *allocator);
