/* The kinds of event that the library records and a trace holds. */
#ifndef EBB_PROTOCOL_EVENTS_H
#define EBB_PROTOCOL_EVENTS_H

/* These numbers are stored in files. */
typedef enum {
    EBB_EVENT_ALLOC,
    EBB_EVENT_FREE,
    EBB_EVENT_READ,
    EBB_EVENT_WRITE,
    EBB_EVENT_OP,
    EBB_EVENT_OP_END,
    EBB_EVENT_STEP, /* a step has ended */
    EBB_EVENT_KINDS
} ebb_event_kind;

#endif
