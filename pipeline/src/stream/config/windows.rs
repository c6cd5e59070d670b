//! The windows and triggers of a workflow file.

use std::time::Duration;

use super::conditions::Uses;
use super::document::Node;
use super::load::{JsonTask, Loader, hint_candidates};
use super::needs::Reads;
use super::registry::{Registry, unknown};
use crate::Error;
use crate::records::{Number, Object, Quantity, Text, Time, TimeSpelling, Value};
use crate::stream::builder::Segments;
use crate::stream::connectors::as_keys;
use crate::stream::graph::{TaskRole, TaskSpec};
use crate::stream::model::{Distance, FluxPolicy, Point, Segment, WindowKey, encode};
use crate::stream::observe::Monitor;
use crate::stream::operators::{
    Aggregation, Computation, Firing, Function, Punctuation, Trigger, Window, average, conj, count, max, min, sum,
};

/// What a window says to its aggregation.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct AggregationArguments<'a> {
    /// The second item of `aggregation = [name, field]`.
    pub field: Option<&'a str>,
    /// The window's `init`.
    pub init: Option<&'a Value>,
}

/// Adds a window with its triggers to a task, and gives each trigger's firings.
pub(super) type Attach = Box<dyn FnOnce(&JsonTask, Window<Value>, Vec<Trigger<Value>>) -> Vec<Segments<Value>>>;

pub(super) fn attach<A: Aggregation<Value>>(aggregation: A) -> Attach {
    Box::new(move |task, window, triggers| {
        let window = task.window(window, aggregation);
        triggers.into_iter().map(|trigger| window.trigger(trigger).converted(as_json)).collect()
    })
}

fn as_json<V: Segment>(Firing { window, group, lower, upper, value, late }: Firing<Value, V>) -> Value {
    let bound = |bound: Option<Point>| bound.map(Point::number).into();
    let value = encode(&value).unwrap_or_else(|error| format!("not JSON: {error}").into());
    let mut entries = vec![
        (const { Text::const_new("window") }, window.into()),
        (const { Text::const_new("group") }, group),
        (const { Text::const_new("lower") }, bound(lower)),
        (const { Text::const_new("upper") }, bound(upper)),
        (const { Text::const_new("value") }, value),
    ];
    entries.extend(late.then(|| ("late".into(), true.into())));
    Object::from_distinct(entries).into()
}

impl AggregationArguments<'_> {
    fn none(self) -> Result<(), Error> {
        self.field.map_or(self.no_init(), |_| Err("this aggregation takes no field".into()))
    }

    fn no_init(self) -> Result<(), Error> {
        self.init.map_or(Ok(()), |_| Err("this aggregation takes no `init`".into()))
    }

    fn amount(self) -> Result<impl Fn(&Value) -> Result<Option<Quantity>, String> + use<>, Error> {
        let field = self.field.ok_or("this aggregation needs a field, as in [\"sum\", \"amount\"]")?.to_owned();
        Ok(move |segment: &Value| {
            segment.at(&field).to_amount().map_err(|reason| format!("field {field:?}: {}", as_keys(&reason)))
        })
    }

    fn number(self) -> Result<Option<Number>, Error> {
        self.init.map(|init| init.as_number().ok_or("`init` must be a number".into())).transpose()
    }
}

pub(super) fn add_built_in(registry: Registry) -> Registry {
    registry
        .aggregation("count", |arguments| arguments.none().map(|()| count()))
        .aggregation("conj", |arguments| arguments.none().map(|()| conj()))
        .aggregation("sum", |arguments| arguments.no_init().and(arguments.amount()).map(sum))
        .aggregation("average", |arguments| arguments.no_init().and(arguments.amount()).map(average))
        .aggregation("min", |arguments| Ok(min(arguments.amount()?).init(arguments.number()?)))
        .aggregation("max", |arguments| Ok(max(arguments.amount()?).init(arguments.number()?)))
}

/// Returns a check that refuses a number which looks like a date in another spelling than epoch milliseconds.
///
/// A spreadsheet's dates lie in the first minute of 1970 if they are taken as milliseconds. A whole number there is
/// plausible in a window of at most a minute, which makes no sense for whole days, so it only gets a warning.
fn check_spelling(
    field: String,
    spelling: TimeSpelling,
    size: Distance,
    window: String,
    monitor: Monitor,
) -> impl Fn(&Value, Point) -> Result<(), String> {
    let minute = Distance::from(Duration::from_secs(60)).length();
    move |segment, greatest| {
        let value = segment.at(&field);
        let (Some(number), Ok(time)) = (value.as_number(), spelling.read(value)) else { return Ok(()) };
        let earlier = (greatest != Point::MIN).then(|| greatest.time());
        let is_among_dates =
            earlier.is_some_and(|earlier| earlier.is_after_april_1970() && !time.is_after_april_1970());
        let follows_blank = earlier.is_some_and(Time::may_be_placeholder) && !time.is_round();
        if earlier.is_some() && !is_among_dates && !follows_blank {
            return Ok(());
        }
        let Some(doubt) = spelling.doubt([time; 2]) else { return Ok(()) };
        if !is_among_dates && size.length() <= minute && number.point()? <= minute && number.as_f64().fract() == 0.0 {
            monitor.warn(format!("window `{window}`: {}", as_keys(&doubt)));
            return Ok(());
        }
        Err(format!("field {field:?}: {}", as_keys(&doubt)))
    }
}

impl Loader<'_> {
    pub fn windows(&mut self, windows: Node<'_>, triggers: Node<'_>) {
        let ids = || windows.items().filter_map(|window| window.get("id").text());
        for trigger in triggers.items() {
            if let Some(id) = trigger.get("window-id").text().filter(|&id| ids().all(|known| known != id)) {
                let candidates = ids().take(hint_candidates(&self.flow.lock().graph));
                self.note(trigger.get("window-id"), unknown("window", id, candidates));
            }
            // Whatever is wrong with the trigger or its window is noted there.
            self.excuse(trigger.get("sync").text().and_then(|name| self.index_of(name)));
        }
        for entry in windows.items() {
            let own = Vec::from_iter(
                triggers.items().filter(|trigger| entry.has("id") && trigger.value["window-id"] == entry.value["id"]),
            );
            let task = self.find(entry.get("task"));
            if self.window(entry, task, &own).is_none() {
                self.excuse(task);
            }
        }
    }

    fn window(&mut self, entry: Node<'_>, task: Option<usize>, triggers: &[Node<'_>]) -> Option<()> {
        let mut uses = Uses::default();
        let (window, attach) = (self.extents(entry, triggers, &mut uses), self.aggregation(entry, &mut uses));
        let syncs = Vec::from_iter(triggers.iter().map(|&trigger| self.sync(trigger.get("sync"), task)));
        let triggers = Vec::from_iter(triggers.iter().map(|&trigger| self.trigger(trigger, &mut uses)));
        let (mut window, task, triggers) = (window?, task?, triggers.into_iter().collect::<Option<_>>()?);
        window.outline.location = entry.location();
        let setting = |key: &str| {
            let text = || entry.get(key).texts().map_or(entry.value[key].to_string(), |texts| texts.join(" "));
            entry.has(key).then(text)
        };
        let settings = ["aggregation", "window-key", "init", "time-format", "time-unit"];
        let settings = settings.iter().filter_map(|key| Some(format!("{key} {}", setting(key)?)));
        window.outline.purpose = Vec::from_iter(settings).join(", ");
        window.outline.computation = Some(Computation {
            aggregation: setting("aggregation").unwrap_or_default(),
            key: setting("window-key"),
            init: setting("init"),
        });
        self.reads[task].outputs.add(uses.needs.fields, uses.needs.is_whole);
        let syncs: Vec<usize> = syncs.into_iter().collect::<Option<_>>()?;
        // In place of one that is wrong, so that the rest is still checked.
        attach.unwrap_or_else(|| self::attach(count()))(&self.tasks[task], window, triggers)
            .iter()
            .zip(syncs)
            .for_each(|(firings, sync)| firings.link_to(&self.tasks[sync]));
        Some(())
    }

    /// Notes each key that one kind lacks or must not have. False if one is lacking.
    fn has_only(&self, entry: Node<'_>, what: &str, own: &[&str], of_any_kind: &[&str]) -> bool {
        for key in of_any_kind.iter().filter(|key| own.contains(key) != entry.has(key)) {
            self.note(
                entry.get(key),
                format!("{what} {} `{key}`", if entry.has(key) { "cannot have" } else { "needs" }),
            );
        }
        own.iter().all(|key| entry.has(key))
    }

    fn extents(&self, entry: Node<'_>, triggers: &[Node<'_>], uses: &mut Uses) -> Option<Window<Value>> {
        let (id, kind) = (entry.get("id").text()?, entry.get("type").text()?);
        let sizes: &[&str] = match kind {
            "fixed" => &["range"],
            "sliding" => &["range", "slide"],
            "session" => &["timeout-gap"],
            "global" => &[],
            _ => return None,
        };
        let what = format!("a {kind} window");
        self.has_only(entry, &what, sizes, &["range", "slide", "timeout-gap"]);
        if kind == "global" {
            return Some(Window::global(id));
        }
        self.has_only(entry, &what, &["window-key"], &["window-key"]);
        let (field, sizes) = (entry.get("window-key").text()?, sizes.iter().map(|key| entry.get(key).distance()));
        let sizes: Vec<Distance> = sizes.collect::<Option<_>>()?;
        uses.needs.add([field], false);
        let spelling = TimeSpelling {
            format: entry.get("time-format").text().map(String::from),
            unit: entry.get("time-unit").text().and_then(|unit| unit.parse().ok()),
        };
        let is_time = sizes[0].is_duration || spelling.format.is_some() || spelling.unit.is_some();
        let check = check_spelling(field.to_owned(), spelling.clone(), sizes[0], id.to_owned(), self.flow.monitor());
        let point = move |value: &Value| {
            if !is_time && let Some(number) = value.as_number() {
                return number.point();
            }
            if !is_time && let Ok(quantity) = value.quantity() {
                return quantity.exact.nearest().point();
            }
            spelling.read(value).map_err(|error| as_keys(&error.to_string()))?.point()
        };
        let min_key = &entry.value["min-key"];
        let min_key = entry.has("min-key").then(|| match min_key.as_number() {
            Some(number) => number.point(),
            None => point(min_key)
                .or_else(|_| TimeSpelling::default().read(min_key).point())
                .map_err(|error| format!("`min-key`: {error}")),
        });
        let field = field.to_owned();
        let key = move |segment: &Value| point(segment.at(&field)).map_err(|error| format!("field {field:?}: {error}"));
        let mut window = match (kind, &sizes[..]) {
            ("session", _) => Window::session(id, key, sizes[0]),
            _ => Window::sliding(id, key, sizes[0], sizes[sizes.len() - 1]),
        };
        window.outline.min_key = min_key;
        window.outline.has_times = is_time;
        window.outline.max_ahead = entry.get("max-ahead").duration();
        if is_time {
            window = window.checking_keys(check);
        }
        let mut given = [entry]
            .into_iter()
            .chain(triggers.iter().copied())
            .map(|node| node.get("allowed-lateness"))
            .filter(|node| node.distance().is_some());
        let lateness = given.next().and_then(Node::distance);
        given
            .filter(|other| other.distance() != lateness)
            .for_each(|other| self.note(other, "the window has another `allowed-lateness`"));
        Some(lateness.into_iter().fold(window, Window::allowed_lateness))
    }

    fn aggregation(&self, entry: Node<'_>, uses: &mut Uses) -> Option<Attach> {
        let (node, known) = (entry.get("aggregation"), &self.registry.aggregations);
        let texts = node.texts()?;
        let made = match &texts[..] {
            [name, field @ ..] if field.len() <= 1 => {
                uses.needs.add(field, !["count", "sum", "min", "max", "average"].contains(&&**name));
                let arguments = AggregationArguments {
                    field: field.first().map(String::as_str),
                    init: Some(&entry.value["init"]).filter(|init| !init.is_null()),
                };
                known.get(name).map_or_else(
                    || Err(unknown("aggregation", name, known.keys().map(String::as_str)).into()),
                    |new| new(arguments),
                )
            }
            _ => Err("`aggregation` is a name, or [name, field]".into()),
        };
        self.or_note(node, made)
    }

    fn trigger(&self, entry: Node<'_>, uses: &mut Uses) -> Option<Trigger<Value>> {
        let on = entry.get("on").text()?;
        let of_kinds = [
            ("segment", "threshold"),
            ("timer", "period"),
            ("punctuation", "pred"),
            ("percentile-watermark", "watermark-percentage"),
        ];
        let own = of_kinds.iter().find(|(kind, _)| *kind == on).map(|&(_, key)| key);
        if own.is_some() || on == "watermark" {
            self.has_only(entry, &format!("a {on} trigger"), own.as_slice(), &of_kinds.map(|(_, key)| key));
        }
        let setting = entry.get(own.unwrap_or("on"));
        let mut trigger = match on {
            "watermark" => Trigger::watermark(),
            "segment" => Trigger::segment(setting.whole().filter(|&threshold| threshold > 0)?),
            "timer" => Trigger::timer(setting.duration()?),
            "percentile-watermark" => Trigger::percentile_watermark(setting.value.as_number()?.as_f64()),
            "punctuation" => {
                let logic = self.logic(setting, entry, uses)?;
                let bound = |bound: Option<Point>| Value::from(bound.map(Point::number));
                Trigger::try_punctuation(
                    logic.needs_context(),
                    move |&Punctuation { segment, lower, upper, context }| {
                        logic
                            .holds(segment, &|| context.clone().with("lower", bound(lower)).with("upper", bound(upper)))
                    },
                )
            }
            _ => return None,
        };
        let outline = &mut trigger.outline;
        (outline.location, outline.delay) = (entry.location(), entry.get("delay").distance());
        (outline.discards, outline.fires_all) =
            (entry.get("refinement").text() == Some("discarding"), entry.get("fire-all-extents").flag());
        Some(trigger)
    }

    /// The task that takes a trigger's firings. A sink becomes one, which restarts as the window's task does.
    fn sync(&mut self, node: Node<'_>, windowed: Option<usize>) -> Option<usize> {
        let name = node.text()?;
        if self.index_of(name).is_some() || self.registry.function_names().all(|known| known != name) {
            return self.find(node);
        }
        let sink = self.function(node, name)?;
        if sink.has_results && !sink.has_sinks {
            self.note(node, format!("`sync` names a task or a sink, and `{name}` is a step"));
        }
        let mut outline = TaskSpec {
            location: node.location(),
            function: Some(name.into()),
            may_lack_links: true,
            ..TaskSpec::new(name, TaskRole::Output)
        };
        outline.policy.restarts_if = windowed.and_then(|task| {
            let task = &self.flow.lock().graph.tasks[task];
            task.policy.restarts_if.clone().filter(|_| task.flux != Some(FluxPolicy::Kill))
        });
        self.tasks.push(Self::ungrouped(self.flow.add_task(outline, Function::Call(sink.call))));
        self.reads.push(Reads::default());
        Some(self.tasks.len() - 1)
    }
}
