// Draws a pipeline, by its flow of data or by its order, with the arms of its switches and the undos of its steps.

import { h } from './dom.js';
import { graph } from './graph.js';

// Returns the edges along which data flows. Several parameters that take from one place share an edge.
function dataEdges({ components, flows }) {
  const start = from => ({ input: components.length, inherited: components.length + 1 })[from] ?? from;
  return [...Map.groupBy(flows, ({ from, to }) => `${from} ${to}`).values()].map(group => {
    const { from, to } = group[0];
    return { from: start(from), to, isDashed: from === 'inherited', label: from !== 'input' && [...new Set(group.map(flow => flow.type))].join(', ') };
  });
}

// Returns the edges from each switch to the first component of each arm, and from each step to its undo.
function controlEdges(components) {
  const edges = [];
  for (const [to, { in_arm, undoes }] of components.entries()) {
    const isInSameArm = other => other.in_arm?.switch === in_arm.switch && other.in_arm.arm === in_arm.arm;
    if (undoes != null) edges.push({ from: undoes, to, isDashed: true, label: 'undo' });
    else if (in_arm && components.findIndex(isInSameArm) === to) edges.push({ from: in_arm.switch, to, isDashed: true, label: armName(components, in_arm) });
  }
  return edges;
}

const armName = (components, inArm) => components[inArm.switch].arms[inArm.arm];

// Builds a node for each component. `describe` returns the `lines` and the `kind` that say how a component is doing.
function componentNodes(components, describe) {
  return components.map(component => {
    const { id, family, signature, traits, wrappers, arms, in_arm, undoes } = component;
    const { lines, kind } = describe(component);
    const facts = [in_arm && `${components[in_arm.switch].id}: ${armName(components, in_arm)}`, traits.join(' · '), wrappers.join(' · ')];
    const tag = arms.length ? 'switch' : undoes == null ? family : 'undo';
    return { title: id, tag, hint: signature, lines: [...lines, ...facts.filter(Boolean).map(text => [text])], kind, layer: 1 };
  });
}

const scrolling = drawing => h('div.scrolls', { tabindex: 0, 'data-centres': true }, drawing);

// Draws the components in the order in which they run. The arms of a switch stand side by side.
export function orderGraph({ name, components }, describe) {
  const control = controlEdges(components);
  const edges = [...control];
  const isInArm = (index, isWanted) => {
    const inArm = components[index].in_arm;
    return Boolean(inArm) && (isWanted(inArm) || isInArm(inArm.switch, isWanted));
  };
  // These are the components that nothing follows yet.
  let ends = [];
  for (const [to, { in_arm, undoes }] of components.entries()) {
    if (undoes != null) continue;
    const isBefore = from => !in_arm || from === in_arm.switch || isInArm(from, other => other.switch === in_arm.switch && other.arm === in_arm.arm);
    if (!control.some(edge => edge.to === to)) edges.push(...ends.filter(isBefore).map(from => ({ from, to })));
    ends = [...ends.filter(from => !isBefore(from)), to];
  }
  return scrolling(graph(`The steps of ${name}, in order`, componentNodes(components, describe), edges));
}

// Draws how data flows between the components.
export function pipelineGraph(pipeline, describe) {
  const { name, input, components, flows } = pipeline;
  const nodes = componentNodes(components, describe);
  nodes.push({ title: input, tag: 'input', lines: [], kind: 'source' });
  if (flows.some(flow => flow.from === 'inherited')) nodes.push({ title: 'earlier runs', tag: '', lines: [], kind: 'source' });
  const control = controlEdges(components);
  const data = dataEdges(pipeline).filter(edge => !control.some(({ from, to }) => from === edge.from && to === edge.to));
  return scrolling(graph(`How data flows through ${name}`, nodes, [...data, ...control]));
}
