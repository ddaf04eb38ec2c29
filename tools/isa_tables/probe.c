// Calls LLVM's disassembler and survives it: a few invalid words crash LLVM 22 instead of being rejected.
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>

size_t LLVMDisasmInstruction(void *context, const uint8_t *code, uint64_t size, uint64_t pc, char *text, size_t room);

static sigjmp_buf recovery;
static volatile sig_atomic_t probing;

static void recover(int number) {
  if (probing)
    siglongjmp(recovery, 1);
  signal(number, SIG_DFL);
}

void catch_crashes(void) {
  struct sigaction action = {.sa_handler = recover, .sa_flags = SA_NODEFER};
  const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    sigaction(numbers[i], &action, NULL);
}

// The size of the instruction in 24 bytes of `code`; 0 if LLVM rejects it, and -1 if LLVM crashes.
int probe(void *context, const uint8_t *code, char text[1024]) {
  volatile int size = -1;
  probing = 1;
  if (!sigsetjmp(recovery, 0))
    size = (int)LLVMDisasmInstruction(context, code, 24, 0, text, 1024);
  probing = 0;
  return size;
}
