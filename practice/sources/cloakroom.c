#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ticket {
    char owner[32];
    char rank[16];
};

int main(void) {
    struct ticket *ticket = NULL;
    char line[64];

    setvbuf(stdout, NULL, _IONBF, 0);
    puts("Commands: ticket, leave, note TEXT, collect");
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        if (!strcmp(line, "ticket")) {
            ticket = malloc(sizeof *ticket);
            *ticket = (struct ticket){"you", "guest"};
        } else if (!strcmp(line, "leave")) {
            free(ticket);
        } else if (!strncmp(line, "note ", 5)) {
            strncpy(malloc(48), line + 5, 48);
        } else if (!strcmp(line, "collect") && ticket) {
            int is_duchess = !strncmp(ticket->rank, "duchess", sizeof ticket->rank);
            puts(is_duchess ? getenv("FLAG") ?: "The flag is on the server." : "Here is your raincoat.");
            return 0;
        }
    }
}
