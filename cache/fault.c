#include "cache/fault.h"

#include <setjmp.h>
#include <signal.h>

#include "base/span.h"

static const int signals[] = {SIGBUS, SIGSEGV, SIGFPE};
static struct sigaction displaced[NSIG];
static _Thread_local sigjmp_buf *volatile innermost_guard;

bool fault_is_damage(int rc)
{
    switch (rc) {
    case FAULT_NEWER:
    case FAULT_BUSY:
    case FAULT_REPLACED:
    case MDB_VERSION_MISMATCH:
    case MDB_MAP_FULL:
    case MDB_MAP_RESIZED:
    case MDB_READERS_FULL:
    case MDB_TXN_FULL:
        return false;
    default:
        return rc < 0; /* LMDB's other codes cannot come from whole tables */
    }
}

const char *fault_text(int rc)
{
    switch (rc) {
    case FAULT_CRASHED:
        return "a page is missing or unreadable";
    case FAULT_CHECKSUM:
        return "a checksum does not match";
    case FAULT_FORMAT:
        return "its format file is missing or garbled";
    case FAULT_NEWER:
        return "it has a newer format version than this program knows, and is left untouched";
    case MDB_VERSION_MISMATCH:
        return "it has the format of another version of LMDB, and is left untouched";
    case FAULT_BUSY:
        return "another process keeps the directory locked";
    case FAULT_REPLACED:
        return "its file was replaced";
    case MDB_NOTFOUND:
    case MDB_CORRUPTED:
        return "its tables are inconsistent";
    default:
        return mdb_strerror(rc);
    }
}

static void leave_guard(void)
{
    if (innermost_guard != NULL)
        siglongjmp(*innermost_guard, 1);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0; /* by kill(), and so no fault of this thread */
    /* As a return would. Guards do not save the mask, which would take a system call. */
    pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
    if (!sent)
        leave_guard();
    /* On return, a faulting instruction runs again and meets the former handler. */
    sigaction(number, &displaced[number], NULL);
    if (sent)
        raise(number);
}

void fault_install(void)
{
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct sigaction former;
        sigaction(signals[i], &ours, &former);
        if (former.sa_sigaction != on_signal)
            displaced[signals[i]] = former;
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then a failed write, like a full disk */
}

void fault_on_assert(MDB_env *env, const char *message)
{
    (void)env;
    (void)message;
    leave_guard();
}

int fault_guard(int (*work)(void *context), void *context)
{
    sigjmp_buf here;
    sigjmp_buf *outer = innermost_guard;
    if (sigsetjmp(here, 0) != 0) {
        innermost_guard = outer;
        return FAULT_CRASHED;
    }
    innermost_guard = &here;
    int rc = work(context);
    innermost_guard = outer;
    return rc;
}
