#include "wsrun/base/context.h"

#include <string.h>
#include <sys/auxv.h>

#include "common/base/futex.h"

#define FUNCTION(name)                                                                             \
    ".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n.type " #name            \
    ", %function\n" #name ":\n.cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " #name ", .-" #name "\n.popsection\n"

#if defined(__x86_64__) && defined(__LP64__)
#define HAS_CONTEXTS 1

#define HWCAP2_FSGSBASE_BIT 2

/* What context_switch() leaves on the stack. */
struct frame {
    uint32_t mxcsr;
    uint16_t x87_control, x87_status;
    uint64_t r15, r14;
    void (*main)(void *); /* r13 */
    void *argument;       /* r12 */
    uint64_t rbx, rbp;
    void (*resume)(void);
};

/* The x87's exception flags are slow to load, so they are loaded only if they differ. */
__asm__(FUNCTION(context_switch) "    .cfi_undefined rip\n"
                                 "    push %rbp; push %rbx; push %r12\n"
                                 "    push %r13; push %r14; push %r15\n"
                                 "    sub $8, %rsp\n"
                                 "    stmxcsr (%rsp)\n"
                                 "    fnstcw 4(%rsp)\n"
                                 "    fnstsw %ax\n"
                                 "    mov %ax, 6(%rsp)\n"
                                 "    mov (%rsp), %edx\n"
                                 "    mov 4(%rsp), %cx\n"
                                 "    mov %rsp, (%rdi)\n"
                                 "    mov (%rsi), %rsp\n"
                                 "    mov 8(%rsi), %r8\n"
                                 "    cmp 8(%rdi), %r8\n"
                                 "    je 1f\n"
                                 "    wrfsbase %r8\n"
                                 "1:  cmp (%rsp), %edx\n"
                                 "    je 2f\n"
                                 "    ldmxcsr (%rsp)\n"
                                 "2:  xor 4(%rsp), %cx\n"
                                 "    xor 6(%rsp), %al\n"
                                 "    or %al, %cl\n"
                                 "    test %cx, %cx\n"
                                 "    jz 3f\n"
                                 "    fnstenv -32(%rsp)\n"
                                 "    mov 4(%rsp), %cx\n"
                                 "    mov %cx, -32(%rsp)\n"
                                 "    mov 6(%rsp), %al\n"
                                 "    mov %al, -28(%rsp)\n"
                                 "    fldenv -32(%rsp)\n"
                                 "3:  add $8, %rsp\n"
                                 "    pop %r15; pop %r14; pop %r13\n"
                                 "    pop %r12; pop %rbx; pop %rbp\n"
                                 "    ret\n" END(context_switch));

__asm__(FUNCTION(context_start) "    .cfi_undefined rip\n"
                                "    mov %r12, %rdi\n"
                                "    call *%r13\n"
                                "    ud2\n" END(context_start));

static void save_fp_modes(struct frame *frame)
{
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(frame->mxcsr), "=m"(frame->x87_control));
}

const char *context_obstacle(void)
{
    uint64_t shadow_stack = 0; /* The instruction does nothing if there is none. */
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack));
    if (shadow_stack)
        return "it has a shadow stack";
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE_BIT ? NULL
                                                      : "the thread pointer cannot be written here";
}

void *context_thread_pointer(void)
{
    void *pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

void context_set_thread_pointer(void *pointer)
{
    __asm__ volatile("wrfsbase %0" : : "r"(pointer) : "memory");
}

static void futex(const _Atomic uint32_t *word, long operation, long value,
                  const struct timespec *limit)
{
    long number = SYS_futex;
    register long timeout __asm__("r10") = (long)limit;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(word), "S"(operation), "d"(value), "r"(timeout)
                     : "rcx", "r11", "memory");
}

#elif defined(__aarch64__) && defined(__LP64__)
#define HAS_CONTEXTS 1

/* What context_switch() leaves on the stack. */
struct frame {
    void (*main)(void *); /* x19 */
    void *argument;       /* x20 */
    uint64_t x21_to_x29[9];
    void (*resume)(void); /* x30 */
    uint64_t d8_to_d15[8], fpcr, fpsr;
};

__asm__(FUNCTION(context_switch) "    .cfi_undefined x30\n"
                                 "    stp x19, x20, [sp, #-176]!\n"
                                 "    stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]\n"
                                 "    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]\n"
                                 "    stp x29, x30, [sp, #80]\n"
                                 "    stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]\n"
                                 "    stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
                                 "    mrs x2, fpcr; mrs x3, fpsr\n"
                                 "    stp x2, x3, [sp, #160]\n"
                                 "    mov x4, sp\n"
                                 "    str x4, [x0]\n"
                                 "    ldp x4, x5, [x1]\n"
                                 "    mov sp, x4\n"
                                 "    msr tpidr_el0, x5\n"
                                 "    ldp x4, x5, [sp, #160]\n"
                                 "    cmp x2, x4\n"
                                 "    b.eq 1f\n"
                                 "    msr fpcr, x4\n"
                                 "1:  msr fpsr, x5\n"
                                 "    ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]\n"
                                 "    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]\n"
                                 "    ldp x29, x30, [sp, #80]\n"
                                 "    ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]\n"
                                 "    ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
                                 "    ldp x19, x20, [sp], #176\n"
                                 "    ret\n" END(context_switch));

__asm__(FUNCTION(context_start) "    .cfi_undefined x30\n"
                                "    mov x0, x20\n"
                                "    blr x19\n"
                                "    brk #0\n" END(context_start));

static void save_fp_modes(struct frame *frame)
{
    __asm__ volatile("mrs %0, fpcr" : "=r"(frame->fpcr));
}

const char *context_obstacle(void)
{
    /* CHKFEAT clears the bit if there is a guarded control stack. Older processors ignore it. */
    register uint64_t missing __asm__("x16") = 1;
    __asm__ volatile("hint #40" : "+r"(missing));
    return missing ? NULL : "it has a shadow stack";
}

void *context_thread_pointer(void)
{
    void *pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

void context_set_thread_pointer(void *pointer)
{
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

static void futex(const _Atomic uint32_t *word, long operation, long value,
                  const struct timespec *limit)
{
    register long x0 __asm__("x0") = (long)word, x1 __asm__("x1") = operation;
    register long x2 __asm__("x2") = value, x3 __asm__("x3") = (long)limit,
                     x8 __asm__("x8") = SYS_futex;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
}

#else
#define HAS_CONTEXTS 0

const char *context_obstacle(void)
{
    return "fibers are written only for x86-64 and aarch64";
}

/* Nothing calls the next three, since there is an obstacle. */
void context_init(struct context *context, void *top, void (*main)(void *), void *argument)
{
    (void)context, (void)top, (void)main, (void)argument;
    abort();
}

void context_switch(struct context *from, const struct context *to)
{
    (void)from, (void)to;
    abort();
}

void context_set_thread_pointer(void *pointer)
{
    (void)pointer;
    abort();
}

void *context_thread_pointer(void)
{
    return NULL;
}

static void futex(const _Atomic uint32_t *word, long operation, long value,
                  const struct timespec *limit)
{
    const int saved_errno = errno;
    syscall(SYS_futex, word, operation, value, limit);
    errno = saved_errno;
}
#endif

#if HAS_CONTEXTS
void context_start(void);

void context_init(struct context *context, void *top, void (*main)(void *), void *argument)
{
    struct frame *frame = (struct frame *)((uintptr_t)top & ~(uintptr_t)15) - 1;
    *frame = (struct frame){ .main = main, .argument = argument, .resume = context_start };
    save_fp_modes(frame);
    *context = (struct context){ frame, context_thread_pointer() };
}
#endif

void context_sleep(const _Atomic uint32_t *word, uint32_t expected)
{
    futex(word, FUTEX_WAIT_PRIVATE, expected, NULL);
}

void context_nap(const _Atomic uint32_t *word)
{
    futex(word, FUTEX_WAIT_PRIVATE, 1, &(const struct timespec){ .tv_nsec = 1000 });
}

void context_wake(const _Atomic uint32_t *word)
{
    futex(word, FUTEX_WAKE_PRIVATE, 1, NULL);
}
