/// What a write does with a file that is there already. Neither is an error.
#[derive(Clone, Copy)]
pub enum Existing {
    Keep,
    Replace,
}
