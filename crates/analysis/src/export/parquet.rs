//! The rows as Parquet. A column's type follows from its name, so it is the same in every run.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rtin_core::metric;
use serde_json::Value;

use super::fields::row_fields;
use crate::AnalysisError;
use crate::stored::Stored;

const ROWS_IN_A_GROUP: usize = 16_384;
const INTEGERS: [&str; 4] = ["catalog_size", "repeat", "attempts", "row"];

fn write_column<T: DataType>(
    column: &mut SerializedColumnWriter<'_>,
    cells: &[Value],
    read: impl Fn(&Value) -> Option<T::T>,
) -> Result<usize> {
    let values: Vec<_> = cells.iter().map(read).collect();
    let present: Vec<i16> = values.iter().map(|value| value.is_some().into()).collect();
    column.typed::<T>().write_batch(&values.into_iter().flatten().collect::<Vec<_>>(), Some(&present), None)
}

fn write_group(
    file: &mut SerializedFileWriter<impl Write + Send>,
    columns: &mut [(Physical, Vec<Value>)],
) -> Result<()> {
    let mut group = file.next_row_group()?;
    for (kind, cells) in columns {
        let (Some(mut column), cells) = (group.next_column()?, std::mem::take(cells)) else { break };
        match *kind {
            Physical::BOOLEAN => write_column::<BoolType>(&mut column, &cells, Value::as_bool),
            Physical::INT64 => write_column::<Int64Type>(&mut column, &cells, Value::as_i64),
            Physical::DOUBLE => write_column::<DoubleType>(&mut column, &cells, Value::as_f64),
            _ => write_column::<ByteArrayType>(&mut column, &cells, |cell| cell.as_str().map(Into::into)),
        }?;
        column.close()?;
    }
    group.close().map(drop)
}

pub fn write(stored: &Stored, out: impl Write + Send) -> std::result::Result<(), AnalysisError> {
    let table = &stored.table;
    let names: Vec<_> = stored
        .layout()
        .row(0)
        .iter()
        .flat_map(|row| row_fields(stored, *row, &Value::Null, None))
        .map(|(name, _)| name)
        .collect();
    let kind = |name: &str| match name {
        metric::PASSED => Physical::BOOLEAN,
        _ if INTEGERS.contains(&name) => Physical::INT64,
        _ if table.metric_position(name).is_some() => Physical::DOUBLE,
        _ => Physical::BYTE_ARRAY,
    };
    let field = |name: &String| {
        let meaning = if kind(name) == Physical::BYTE_ARRAY { ConvertedType::UTF8 } else { ConvertedType::NONE };
        let field = Type::primitive_type_builder(name, kind(name)).with_repetition(Repetition::OPTIONAL);
        field.with_converted_type(meaning).build().map(Arc::new)
    };
    let schema =
        Type::group_type_builder("row").with_fields(names.iter().map(field).collect::<Result<_>>()?).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
    let mut columns: Vec<_> = names.iter().map(|name| (kind(name), Vec::new())).collect();
    stored.each_row_and_task(|row, task, winner| {
        let cells = row_fields(stored, row, task, winner.as_ref()).into_values();
        columns.iter_mut().zip(cells).for_each(|((_, column), cell)| column.push(cell));
        let count = row.index + 1;
        if (count as usize).is_multiple_of(ROWS_IN_A_GROUP) || count == stored.layout().row_count() {
            write_group(&mut file, &mut columns)?;
        }
        Ok(())
    })?;
    Ok(file.close().map(drop)?)
}
