-- A script for sysbench. Each client updates the same row, and thinks for 10 ms before it commits.
ffi.cdef [[int usleep(unsigned);]]

function thread_init()
    connection = sysbench.sql.driver():connect()
end

function event()
    connection:query("begin")
    connection:query("update acct set n=n+1 where id=1")
    ffi.C.usleep(10000)
    connection:query("commit")
end
