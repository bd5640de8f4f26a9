#include <stdio.h>
#include <string.h>

static const unsigned char table[] = {TABLE};

int main(void) {
    char serial[128] = {0};

    puts("Enter your serial:");
    fgets(serial, sizeof serial, stdin);
    int differs = strcspn(serial, "\n") != sizeof table;
    for (size_t at = 0; at < sizeof table; at++)
        differs |= (unsigned char)(serial[at] ^ (0x5a + 7 * at)) != table[at];
    puts(differs ? "Wrong serial." : "Correct. The serial is the flag.");
    return differs;
}
