// A program whose two plug-ins each need another version of HIP. With -DVERSION this is a HIP that tells its version,
// and with -DPLUG_IN it is a plug-in.
#if defined VERSION
int hipStreamCreate(void *stream) { return 0; }
int hipFree(void *buffer) { return VERSION; }
int hipStreamDestroy(void *stream) { return VERSION; }
#elif defined PLUG_IN
int hipFree(void *buffer);
int hipStreamDestroy(void *stream);
int versions(void) { return 10 * hipFree(0) + hipStreamDestroy(0); }
#else
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// usage: two_hips FIRST SECOND, where each is `local` or `global`
int main(int count, char **words) {
    const char *files[] = {"./plug-in-6.so", "./plug-in-7.so"};
    int (*versions[2])(void);
    for (int index = 0; index < 2; index++) {
        int scope = strcmp(words[1 + index], "global") ? RTLD_LOCAL : RTLD_GLOBAL;
        versions[index] = dlsym(dlopen(files[index], RTLD_NOW | scope), "versions");
    }
    printf("%d %d\n", versions[0](), versions[1]());
}
#endif
