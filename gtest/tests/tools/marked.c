/* usage: marked MODE_BITS FILE   Saves a profile of its own: 3 outer scopes that hold 2 inner each. */
#include <ucs/profile/profile_defs.h>

#include <stdlib.h>
#include <unistd.h>

static ucs_profile_context_t *profile;

static void work(void)
{
    for (int i = 0; i < 2; i++) {
        UCS_PROFILE_CTX_CODE_ALWAYS(profile, "\"inner\"\033", usleep(1000));
    }
    UCS_PROFILE_CTX_RECORD_ALWAYS(profile, UCS_PROFILE_TYPE_REQUEST_NEW, "made", 0, 0xabc);
}

int main(int argc, char **argv)
{
    if (argc != 3 || ucs_profile_init(atoi(argv[1]), argv[2], 4096, &profile) != UCS_OK) {
        return EXIT_FAILURE;
    }
    for (int i = 0; i < 3; i++) {
        UCS_PROFILE_CTX_CODE_ALWAYS(profile, "outer", work());
    }
    ucs_profile_cleanup(profile);
    return EXIT_SUCCESS;
}
