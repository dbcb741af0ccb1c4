// nodesvc SCENARIO SECONDS is a server on node:http with default flags. /api is cheap, and suffers
// from /slow.
//
// healthy  Only /api is asked for.
// cpu      buildReport computes for 80 ms on the event loop.
// syncfs   saveSnapshot writes and syncs a file on the event loop, for at least 80 ms.
// exec     gitVersion waits 80 ms on the event loop for a child process.
// uvpool   readSlowMount keeps all 4 threads of libuv's pool blocked in open() of FIFOs, as a slow
//          NFS mount would. /api needs the pool for fs.stat.
const childProcess = require('child_process');
const fs = require('fs');
const http = require('http');
const os = require('os');

const FIFO_COUNT = 16;

const scenario = process.argv[2];
const seconds = Number(process.argv[3]);
const port = Number(process.env.PORT || 22030);

const slowHandlers = {
  healthy: null,
  cpu: buildReport,
  syncfs: saveSnapshot,
  exec: gitVersion,
  uvpool: readSlowMount,
};
const slowHandler = slowHandlers[scenario];
if (slowHandler === undefined) {
  throw Error(`the scenario must be one of ${Object.keys(slowHandlers).join(', ')}`);
}

const scratch = fs.mkdtempSync(`${os.tmpdir()}/nodesvc-`);
const snapshot = Buffer.alloc(1 << 20, 1);
const fifos = Array.from({ length: FIFO_COUNT }, (_, index) => `${scratch}/fifo${index}`);
let mountReads = 0;

function buildReport(done) {
  let total = 0;
  const end = Date.now() + 80;
  while (Date.now() < end) {
    for (let i = 0; i < 1e5; i++) {
      total += Math.sqrt(i);
    }
  }
  done(total);
}

function saveSnapshot(done) {
  const file = fs.openSync(`${scratch}/snapshot`, 'w');
  const end = Date.now() + 80;
  while (Date.now() < end) {
    fs.writeSync(file, snapshot, 0, snapshot.length, 0);
    fs.fsyncSync(file);
  }
  fs.closeSync(file);
  done();
}

function gitVersion(done) {
  childProcess.execFileSync('sleep', ['0.08']);
  done();
}

function readSlowMount(done) {
  const fifo = fifos[mountReads % FIFO_COUNT];
  mountReads++;
  fs.open(fifo, 'r', (_error, file) => fs.close(file, done));
  serve(fifo);
}

// Lets the reader of a FIFO go after 80 ms. If it is still queued for the pool, this tries again.
function serve(fifo) {
  setTimeout(() => {
    try {
      fs.closeSync(fs.openSync(fifo, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK));
    } catch {
      serve(fifo);
    }
  }, 80);
}

function startLoad() {
  const routes = ['/api:8:20'];
  if (scenario === 'uvpool') {
    routes.push('/slow:8:5');
  } else if (scenario !== 'healthy') {
    routes.push('/slow:1:40');
  }
  const options = { stdio: 'inherit' };
  const load = childProcess.spawn(process.env.LOADGEN, [port, seconds + 1, ...routes], options);
  load.on('exit', () => {
    fs.rmSync(scratch, { recursive: true });
    // process.exit would wait for the pool's blocked threads.
    process.kill(process.pid, 'SIGTERM');
  });
  setTimeout(() => console.log(`ready ${process.pid}`), 1000);
}

if (scenario === 'uvpool') {
  childProcess.execFileSync('mkfifo', fifos);
}
const server = http.createServer((request, response) => {
  const done = () => response.end('ok');
  if (request.url === '/slow') {
    slowHandler(done);
  } else {
    fs.stat(scratch, done);
  }
});
server.listen(port, '127.0.0.1', startLoad);
