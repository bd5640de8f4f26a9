#include <stdio.h>

enum { LOAD = 0xa1, ADD, XOR, EXPECT };

static const unsigned char code[] = {CODE};

int main(void) {
    unsigned char combination[256] = {0}, value = 0, differs = 0;

    puts("Combination?");
    fgets((char *)combination, sizeof combination, stdin);
    for (size_t at = 0; at < sizeof code; at += 2) {
        unsigned char operand = code[at + 1];
        switch (code[at]) {
        case LOAD: value = combination[operand]; break;
        case ADD: value += operand; break;
        case XOR: value ^= operand; break;
        case EXPECT: differs |= value ^ operand; break;
        }
    }
    puts(differs ? "Access denied." : "Access granted.");
    return differs != 0;
}
