//! The one thread pool, and reading ahead.

use std::{
    io::{self, Cursor, Read},
    sync::{LazyLock, Mutex, PoisonError, mpsc},
    thread,
};

use anyhow::Result;

/// How many threads can run at once.
pub fn cores() -> usize {
    // The answer takes several reads of the cgroup's files.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The results of `work` on each item, in order. At most `workers` threads, this one included, take
/// the items in turn. After an error no further item is begun.
pub fn try_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    workers: usize,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let items: Vec<_> = items.into_iter().enumerate().collect();
    let workers = workers.min(items.len());
    let queue = Mutex::new(items.into_iter());
    let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let run = |(at, item)| (at, work(item).inspect_err(|_| *queue() = Default::default()));
    let worker = || std::iter::from_fn(|| queue().next()).map(run).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _): &(usize, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// As [`try_map`], for work that cannot fail.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    workers: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    try_map(items, workers, |item| Ok(work(item))).expect("no item fails")
}

/// Hands `consume` the bytes of `source`, which another thread reads a few MiB ahead.
pub fn read_ahead<T>(mut source: impl Read + Send, consume: impl FnOnce(ReadAhead) -> T) -> T {
    const CHUNK: usize = 256 << 10;
    let (sender, chunks) = mpsc::sync_channel(16);
    thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK);
                let read = source.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
                let is_last = !matches!(read, Ok(CHUNK));
                if sender.send(read.map(|_| chunk)).is_err() || is_last {
                    return;
                }
            }
        });
        consume(ReadAhead { chunks, current: Cursor::default() })
    })
}

pub struct ReadAhead {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.chunks.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_an_error_stops_the_rest() {
        for workers in [0, 1, 3, 200] {
            assert_eq!(map(0..100, workers, |n| n * 2), Vec::from_iter((0..200).step_by(2)));
        }
        let begun = Mutex::new(Vec::new());
        let work = |n| {
            begun.lock().unwrap().push(n);
            if n == 2 { Err(anyhow::anyhow!("two")) } else { Ok(n) }
        };
        assert_eq!(try_map(0..100, 1, work).unwrap_err().to_string(), "two");
        assert_eq!(*begun.lock().unwrap(), [0, 1, 2]);
    }

    #[test]
    fn reading_ahead_loses_no_byte_and_may_stop_early() {
        for size in [0, 1, (256 << 10) - 1, 256 << 10, (512 << 10) + 1] {
            let (bytes, mut read) =
                (Vec::from_iter((0..size).map(|at| (at % 251) as u8)), Vec::new());
            read_ahead(&bytes[..], |mut ahead| ahead.read_to_end(&mut read)).unwrap();
            assert!(read == bytes, "{size} bytes");
        }
        assert_eq!(read_ahead(io::repeat(7), |mut ahead| ahead.read(&mut [0; 3])).unwrap(), 3);
    }
}
