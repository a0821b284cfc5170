//! Checks a pickle before it is loaded. The crate that loads it runs nothing, but it follows any
//! depth, and copies an object each time that it is referred to.

use std::collections::HashMap;

const MOST_DEPTH: usize = 16;
/// A full dump of 2,000 entries with stacks of 100 frames has 1.5 million.
const MOST_VALUES: usize = 4_000_000;
/// So many bytes of a string count as one more value.
const BYTES_A_VALUE: usize = 32;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("it is cut short, or no pickle")]
    Malformed,
    #[error("it holds more than plain data (opcode {0:#04x})")]
    Opcode(u8),
    #[error("it is nested more than {MOST_DEPTH} deep")]
    TooDeep,
    #[error("it would expand to more than {MOST_VALUES} values")]
    TooLarge,
}

#[derive(Clone, Copy, Default)]
struct Object {
    depth: usize,
    values: usize,
    /// It was measured when it was referred to, so it may not grow afterwards.
    is_shared: bool,
}

#[derive(Default)]
struct Walk<'a> {
    rest: &'a [u8],
    objects: Vec<Object>,
    /// Indexes into `objects`.
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<usize, usize>,
}

pub fn check(pickle: &[u8]) -> Result<(), Unfit> {
    let mut walk = Walk {
        rest: pickle,
        ..Walk::default()
    };
    loop {
        match walk.bytes(1)?[0] {
            b'.' => return Ok(()),
            opcode => walk.step(opcode)?,
        }
    }
}

impl<'a> Walk<'a> {
    /// The opcodes are those of Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> Result<(), Unfit> {
        match opcode {
            // PROTO, FRAME and MARK.
            0x80 => drop(self.bytes(1)?),
            0x95 => drop(self.bytes(8)?),
            b'(' => self.marks.push(self.stack.len()),
            // None, booleans, and empty containers.
            b'N' | 0x88 | 0x89 | b'}' | b']' | b')' => self.push(0)?,
            // Numbers of a fixed size, and then numbers and strings that state theirs.
            b'K' => self.push(1)?,
            b'M' => self.push(2)?,
            b'J' => self.push(4)?,
            b'G' => self.push(8)?,
            0x8a | 0x8c => self.number(1).and_then(|length| self.push(length))?,
            b'X' => self.number(4).and_then(|length| self.push(length))?,
            // BINPUT, LONG_BINPUT, MEMOIZE, BINGET and LONG_BINGET.
            b'q' => self.number(1).and_then(|key| self.put(key))?,
            b'r' => self.number(4).and_then(|key| self.put(key))?,
            0x94 => self.put(self.memo.len())?,
            b'h' => self.number(1).and_then(|key| self.get(key))?,
            b'j' => self.number(4).and_then(|key| self.get(key))?,
            // APPEND, SETITEM, APPENDS and SETITEMS.
            b'a' => self.pop(1).and_then(|items| self.fill(&items))?,
            b's' => self.pop(2).and_then(|items| self.fill(&items))?,
            b'e' | b'u' => self.pop_marked().and_then(|items| self.fill(&items))?,
            // TUPLE1 to TUPLE3, and TUPLE.
            0x85..=0x87 | b't' => {
                let items = match opcode {
                    b't' => self.pop_marked()?,
                    _ => self.pop(usize::from(opcode - 0x84))?,
                };
                self.push(0)?;
                self.fill(&items)?;
            }
            other => return Err(Unfit::Opcode(other)),
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Unfit> {
        self.rest.split_off(..count).ok_or(Unfit::Malformed)
    }

    fn number(&mut self, size: usize) -> Result<usize, Unfit> {
        let bytes = self.bytes(size)?.iter().rev();
        Ok(bytes.fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    fn push(&mut self, length: usize) -> Result<(), Unfit> {
        self.bytes(length)?;
        if self.objects.len() >= MOST_VALUES {
            return Err(Unfit::TooLarge);
        }
        self.stack.push(self.objects.len());
        self.objects.push(Object {
            values: 1 + length / BYTES_A_VALUE,
            ..Object::default()
        });
        Ok(())
    }

    fn put(&mut self, key: usize) -> Result<(), Unfit> {
        let top = self.stack.last().ok_or(Unfit::Malformed)?;
        // The loader resolves references last, so a key that is used twice would change them.
        match self.memo.insert(key, *top) {
            Some(_) => Err(Unfit::Malformed),
            None => Ok(()),
        }
    }

    fn get(&mut self, key: usize) -> Result<(), Unfit> {
        let object = *self.memo.get(&key).ok_or(Unfit::Malformed)?;
        self.objects[object].is_shared = true;
        self.stack.push(object);
        Ok(())
    }

    fn pop(&mut self, count: usize) -> Result<Vec<usize>, Unfit> {
        let start = self.stack.len().checked_sub(count);
        Ok(self.stack.split_off(start.ok_or(Unfit::Malformed)?))
    }

    fn pop_marked(&mut self) -> Result<Vec<usize>, Unfit> {
        let count = self
            .marks
            .pop()
            .and_then(|it| self.stack.len().checked_sub(it));
        self.pop(count.ok_or(Unfit::Malformed)?)
    }

    /// Puts these into the container on top of the stack.
    fn fill(&mut self, items: &[usize]) -> Result<(), Unfit> {
        let top = *self.stack.last().ok_or(Unfit::Malformed)?;
        let mut container = self.objects[top];
        for item in items.iter().map(|index| self.objects[*index]) {
            container.depth = container.depth.max(item.depth + 1);
            container.values += item.values;
        }
        if container.is_shared || container.depth > MOST_DEPTH {
            return Err(Unfit::TooDeep);
        }
        if container.values > MOST_VALUES {
            return Err(Unfit::TooLarge);
        }
        self.objects[top] = container;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Unfit, check};

    #[test]
    fn plain_data_passes() {
        assert_eq!(
            check(b"\x80\x02}q\x00(X\x01\x00\x00\x00aq\x01]q\x02(K\x01h\x01eu."),
            Ok(())
        );
    }

    #[test]
    fn a_pickle_that_imports_is_refused() {
        assert_eq!(
            check(b"cos\nsystem\n(S'true'\ntR."),
            Err(Unfit::Opcode(b'c'))
        );
    }

    #[test]
    fn deep_nesting_and_cycles_are_refused() {
        let deep = ["]".repeat(100_000), "a".repeat(99_999), ".".into()].concat();
        assert_eq!(check(deep.as_bytes()), Err(Unfit::TooDeep));
        assert_eq!(check(b"]q\x00h\x00a."), Err(Unfit::TooDeep));
    }

    #[test]
    fn a_small_pickle_that_expands_is_refused() {
        let mut bomb = b"]q\x00".to_vec();
        for level in 1..10 {
            bomb.extend([b']', b'q', level, b'(']);
            bomb.extend([b'h', level - 1].repeat(10));
            bomb.push(b'e');
        }
        bomb.push(b'.');
        assert_eq!(check(&bomb), Err(Unfit::TooLarge));
    }

    #[test]
    fn every_cut_of_a_pickle_is_refused() {
        let whole = b"\x80\x02}q\x00(X\x01\x00\x00\x00aM\x01\x02u.";
        for length in 0..whole.len() {
            assert_eq!(check(&whole[..length]), Err(Unfit::Malformed));
        }
    }
}
