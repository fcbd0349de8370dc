/* The few things that a kernel needs of MinGW's run time, which zig takes a minute or two to build
 * on first use. The maths and memory functions come straight from Windows' own C library. */

int DllMainCRTStartup(void *library, unsigned long reason, void *reserved) { return 1; }

/* The compiler joins a sine and a cosine into this, and would again here but for `volatile`. */
void sincos(double x, double *sine, double *cosine) {
  volatile double same = x;
  *sine = __builtin_sin(x);
  *cosine = __builtin_cos(same);
}

/* Called with a large frame's size in rax. Windows grows a stack one page at a time, so touch each
 * page in turn. Every register is preserved. */
__asm__(".text\n"
        ".globl ___chkstk_ms\n"
        "___chkstk_ms:\n"
        "  push %rcx\n"
        "  push %rax\n"
        "  lea 24(%rsp), %rcx\n"
        "1:cmp $4096, %rax\n"
        "  jb 2f\n"
        "  sub $4096, %rcx\n"
        "  sub $4096, %rax\n"
        "  test %rax, (%rcx)\n"
        "  jmp 1b\n"
        "2:sub %rax, %rcx\n"
        "  test %rax, (%rcx)\n"
        "  pop %rax\n"
        "  pop %rcx\n"
        "  ret\n");
