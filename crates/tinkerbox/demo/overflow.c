/* A practice program: a long name overwrites the return address of greet(), and nothing calls win().
 * Build it with: gcc -g -no-pie -fno-stack-protector -o overflow overflow.c */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Plain system calls, which do not mind how the stack is aligned. */
void win(void) {
    char flag[128];
    ssize_t length = read(open("flag.txt", O_RDONLY), flag, sizeof flag);
    _exit(length > 0 && write(STDOUT_FILENO, flag, length) == length ? 0 : 1);
}

void report(long length) {
    printf("Read %ld bytes.\n", length);
}

void greet(size_t most) {
    char name[56];
    puts("Name?");
    report(read(STDIN_FILENO, name, most));
}

int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    greet(256);
    puts("Bye.");
    return 0;
}
