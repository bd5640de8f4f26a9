#include <stdio.h>
#include <stdlib.h>

char *gets(char *);

int main(void) {
    struct {
        char password[40];
        volatile int is_manager;
    } visitor = {0};

    setvbuf(stdout, NULL, _IONBF, 0);
    puts("Password?");
    gets(visitor.password);
    if (visitor.is_manager == 0x53534f42)
        puts(getenv("FLAG") ?: "The flag is on the server.");
    else
        puts("Please take a seat.");
}
