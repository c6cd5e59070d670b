//! The aggregations `count`, `conj`, `sum`, `average`, `min` and `max` in workflow files.

use crate::Error;
use crate::records::{Audience, ExactAmount, Number, Value};
use crate::stream::config::aggregation::AggregationArguments;
use crate::stream::config::registry::Registry;
use crate::stream::operators::{average, conj, count, max, min, sum};

impl AggregationArguments<'_> {
    /// Fails if the window gives a field or an `init`.
    fn expect_none(self) -> Result<(), Error> {
        if self.field.is_some() {
            return Err("this aggregation takes no field".into());
        }
        self.expect_no_init()
    }

    fn expect_no_init(self) -> Result<(), Error> {
        if self.init.is_some() {
            return Err("this aggregation takes no `init`".into());
        }
        Ok(())
    }

    /// Returns a function that reads the amount in the window's field.
    fn amount_reader(self) -> Result<impl Fn(&Value) -> Result<Option<ExactAmount>, String> + use<>, Error> {
        let field = self.field.ok_or("this aggregation needs a field, as in [\"sum\", \"amount\"]")?.to_owned();
        Ok(move |segment: &Value| {
            let amount = segment.at(&field).to_amount(Audience::WorkflowFile);
            amount.map_err(|reason| format!("field {field:?}: {reason}"))
        })
    }

    fn numeric_init(self) -> Result<Option<Number>, Error> {
        self.init.map(|init| init.as_number().ok_or("`init` must be a number".into())).transpose()
    }
}

pub(super) fn add_aggregations(registry: Registry) -> Registry {
    registry
        .aggregation("count", |arguments| arguments.expect_none().map(|()| count()))
        .aggregation("conj", |arguments| arguments.expect_none().map(|()| conj()))
        .aggregation("sum", |arguments| arguments.expect_no_init().and(arguments.amount_reader()).map(sum))
        .aggregation("average", |arguments| arguments.expect_no_init().and(arguments.amount_reader()).map(average))
        .aggregation("min", |arguments| Ok(min(arguments.amount_reader()?).init(arguments.numeric_init()?)))
        .aggregation("max", |arguments| Ok(max(arguments.amount_reader()?).init(arguments.numeric_init()?)))
}
