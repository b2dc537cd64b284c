#include "cache/fault.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static const int signals[] = {SIGBUS, SIGSEGV, SIGFPE};
static struct sigaction displaced[NSIG];
static _Thread_local sigjmp_buf *volatile innermost_guard;
static _Thread_local volatile uintptr_t protected_start, protected_end;
static _Thread_local volatile bool page_was_replaced;

bool fault_is_damage(int rc)
{
    /* LMDB's codes other than these cannot come from intact tables. */
    return rc < 0 && rc != FAULT_NEWER && rc != FAULT_BUSY && rc != FAULT_REPLACED &&
           rc != MDB_VERSION_MISMATCH && rc != MDB_MAP_FULL && rc != MDB_MAP_RESIZED &&
           rc != MDB_READERS_FULL && rc != MDB_TXN_FULL;
}

bool fault_is_lack_of_space(int rc)
{
    return rc == ENOSPC || rc == EDQUOT || rc == EFBIG || rc == EIO;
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
        return "it has a newer format version than this program knows, and is left as it is";
    case MDB_VERSION_MISMATCH:
        return "it has the format of another version of LMDB, and is left as it is";
    case FAULT_BUSY:
        return "another process keeps it locked";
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

/* POSIX does not list mmap() as safe in a signal handler, but on Linux it is a bare system call. */
static bool replace_page(char *address)
{
    if ((uintptr_t)address < protected_start || (uintptr_t)address >= protected_end)
        return false;
    page_was_replaced = true;
    char *page = address - (uintptr_t)address % (uintptr_t)getpagesize();
    return mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0; /* by kill(), and so no fault of this thread */
    /* Restores the signal mask, which guards do not save because that takes a system call. */
    pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
    if (!sent)
        leave_guard();
    if (!sent && number == SIGBUS && replace_page(info->si_addr))
        return;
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

void fault_protect(struct span bytes)
{
    uintptr_t start = (uintptr_t)bytes.p;
    protected_start = protected_end == 0 ? start : MIN(protected_start, start);
    protected_end = MAX(protected_end, start + bytes.n);
}

bool fault_replaced_page(void)
{
    return page_was_replaced;
}

bool fault_unprotect(void)
{
    bool intact = !page_was_replaced;
    protected_end = 0;
    page_was_replaced = false;
    return intact;
}
