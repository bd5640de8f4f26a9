#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    _Alignas(8) char secret[64] = {0};
    char heard[400];

    setvbuf(stdout, NULL, _IONBF, 0);
    strncpy(secret, getenv("FLAG") ?: "The flag is on the server.", sizeof secret - 1);
    puts("Say something.");
    while (fgets(heard, sizeof heard, stdin))
        printf(heard);
}
