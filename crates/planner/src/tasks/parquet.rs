//! Tasks in Parquet. Its rows are read as JSON Lines.

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use rtin_core::limits;

pub(super) fn as_json_lines(bytes: Vec<u8>) -> Result<String, String> {
    let convert = || {
        let (reader, mut lines) = (SerializedFileReader::new(bytes::Bytes::from(bytes))?, String::new());
        for row in reader.get_row_iter(None)? {
            lines += &format!("{}\n", row?.to_json_value());
            if lines.len() > limits::TASK_FILE_BYTES {
                return Err(ParquetError::General("it unpacks past the limit on a task file".into()));
            }
        }
        Ok(lines)
    };
    // The library panics on some damage, and on some types of column.
    match std::panic::catch_unwind(convert) {
        Ok(converted) => converted.map_err(|error| format!("cannot be read as Parquet: {error}")),
        Err(_) => Err("cannot be read as Parquet: it is damaged, or has a column of an unusual type".to_owned()),
    }
}
