"""A lazily started pool. One job has it at a time; any other runs on its caller's thread.

A costly job in a step's kernel runs in slices, and is left unfinished if the call must stop: see should_stop.
"""

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.string cimport memset

from tailrace._core.runtime.platform cimport (
    TR_FLUSH_DENORMALS,
    tr_exchange,
    tr_fetch_add,
    tr_fpu_mode,
    tr_load,
    tr_nanoseconds,
    tr_pause,
    tr_process_id,
    tr_replace,
    tr_set_fpu_mode,
    tr_yield,
)
from tailrace._core.runtime.watch cimport Watch, kernel_watch, set_kernel_watch, should_stop


cdef extern from "pythread.h":
    unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(void (*main)(void*) noexcept nogil, void* argument)

cdef enum:
    MAX_THREADS = 256
    PIECE_COST = 6000  # about 2 microseconds; less is not worth handing to another core
    PIECES_PER_THREAD = 4
    SLICE_COST = 3000000  # about a millisecond: so much runs without a look at the call's deadline
    SLICE_NANOSECONDS = 2000000
    SPIN_NANOSECONDS = 300000  # bridges the serial steps between two jobs of a call

cdef enum:
    IDLE
    ASLEEP
    OFFERED
    RUNNING

cdef struct Worker:
    int64_t state
    int64_t next_piece  # a thread starts on its own share, so it tends to meet the rows it wrote a step ago
    int64_t end_piece
    PyThread_type_lock alarm
    char own_cache_line[96]

cdef struct Pool:
    int64_t owner  # the process id while a job runs
    int64_t process  # in which the threads were started
    int started  # the caller counts as worker 0
    int threads
    Task task
    void* job
    int64_t count
    int64_t item_cost
    int64_t pieces
    Watch* watch  # of the call whose job it is
    char own_cache_line[64]
    Worker workers[MAX_THREADS]

cdef Pool pool


cdef void run_in_slices(Task task, void* job, int64_t begin, int64_t end, int64_t item_cost, int worker) noexcept nogil:
    """Leaves the rest undone once the call must stop. Costs are rough, so slices grow for as long as they are quick."""
    cdef int64_t stop, started, size = max(SLICE_COST // item_cost, 1)
    while begin < end and not should_stop():
        stop = min(begin + size, end)
        started = tr_nanoseconds()
        task(job, begin, stop, worker)
        begin = stop
        if tr_nanoseconds() - started < SLICE_NANOSECONDS:
            size *= 2


cdef inline bint is_costly(int64_t count, int64_t item_cost) noexcept nogil:
    return <double>count * item_cost > SLICE_COST


cdef void do_piece(int64_t piece, int worker) noexcept nogil:
    cdef int64_t size = pool.count // pool.pieces, extra = pool.count % pool.pieces
    cdef int64_t begin = piece * size + min(piece, extra)
    cdef int64_t end = (piece + 1) * size + min(piece + 1, extra)
    if pool.watch != NULL and is_costly(pool.count, pool.item_cost):
        run_in_slices(pool.task, pool.job, begin, end, pool.item_cost, worker)
    else:
        pool.task(pool.job, begin, end, worker)


cdef void do_pieces(int worker) noexcept nogil:
    cdef int64_t piece
    cdef Worker* share
    cdef int turn
    for turn in range(pool.threads):
        share = &pool.workers[(worker + turn) % pool.threads]
        while tr_load(&share.next_piece) < share.end_piece:
            piece = tr_fetch_add(&share.next_piece, 1)
            if piece < share.end_piece:
                do_piece(piece, worker)


cdef void wait_for_offer(Worker* worker) noexcept nogil:
    cdef int64_t deadline = tr_nanoseconds() + SPIN_NANOSECONDS
    cdef int spins = 0
    while not (tr_load(&worker.state) == OFFERED and tr_replace(&worker.state, OFFERED, RUNNING)):
        tr_pause()
        spins += 1
        if spins % 64 == 0 and tr_nanoseconds() > deadline and tr_replace(&worker.state, IDLE, ASLEEP):
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
            deadline = tr_nanoseconds() + SPIN_NANOSECONDS


cdef void serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    tr_set_fpu_mode(tr_fpu_mode() | TR_FLUSH_DENORMALS)
    while True:
        wait_for_offer(worker)
        set_kernel_watch(pool.watch)
        do_pieces(<int>(worker - &pool.workers[0]))
        tr_exchange(&worker.state, IDLE)


cdef void start_workers(int threads) noexcept with gil:
    """If the system refuses a thread, jobs run on those that there are."""
    cdef Worker* worker
    while pool.started < threads:
        worker = &pool.workers[pool.started]
        worker.alarm = PyThread_allocate_lock()
        if worker.alarm == NULL:
            return
        PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
        if PyThread_start_new_thread(serve, worker) == PYTHREAD_INVALID_THREAD_ID:
            PyThread_free_lock(worker.alarm)
            return
        pool.started += 1


cdef bint claim_pool(int threads) noexcept nogil:
    """A forked child finds its parent's id in the pool, and none of its threads."""
    cdef int64_t process = tr_process_id(), owner = tr_load(&pool.owner)
    if owner == process or not tr_replace(&pool.owner, owner, process):
        return False
    if pool.process != process:
        memset(pool.workers, 0, sizeof(pool.workers))
        pool.process = process
        pool.started = 1
    if pool.started < threads:
        start_workers(threads)
    pool.threads = min(threads, pool.started)
    return True


cdef void wait_until_done(Worker* worker) noexcept nogil:
    """An offer that a waking worker has not yet taken is withdrawn."""
    cdef int spins = 0
    tr_replace(&worker.state, OFFERED, IDLE)
    while tr_load(&worker.state) == RUNNING:
        if spins < 2000:
            spins += 1
            tr_pause()
        else:
            tr_yield()


cdef void parallel_for(int threads, int64_t count, int64_t item_cost, Task task, void* job) noexcept nogil:
    cdef int64_t pieces = 1
    cdef int i
    if count <= 0:
        return
    if threads > 1:
        threads = min(threads, MAX_THREADS)
        pieces = <int64_t>min(<double>count * item_cost / PIECE_COST, <double>min(count, threads * PIECES_PER_THREAD))
    if pieces < 2 or not claim_pool(<int>min(threads, pieces)):
        if is_costly(count, item_cost) and kernel_watch() != NULL:
            run_in_slices(task, job, 0, count, item_cost, 0)
        else:
            task(job, 0, count, 0)
        return
    pool.task = task
    pool.job = job
    pool.count = count
    pool.item_cost = item_cost
    pool.watch = kernel_watch()
    pool.pieces = pieces - pieces % pool.threads
    for i in range(pool.threads):
        pool.workers[i].next_piece = pool.pieces // pool.threads * i
        pool.workers[i].end_piece = pool.pieces // pool.threads * (i + 1)
    for i in range(1, pool.threads):
        if tr_exchange(&pool.workers[i].state, OFFERED) == ASLEEP:
            PyThread_release_lock(pool.workers[i].alarm)
    do_pieces(0)
    for i in range(1, pool.threads):
        wait_until_done(&pool.workers[i])
    tr_exchange(&pool.owner, 0)
