-- A Pandoc filter that adds what Markdown cannot say: a title, the contents and the widths of columns.

local stringify = pandoc.utils.stringify
-- Widths are counted in characters of table text.
local PAGE, PADDING, LONGEST_WORD, PLOT, BOLD = 106, 2.5, 18, 60, 1.25

local function length(text)
  return utf8.len(text) or #text
end

-- The width that a cell cannot do without, and the width at which it needs no second line.
local function needs(cell, weight)
  local has_plot = false
  pandoc.walk_block(pandoc.Div(cell), { Image = function() has_plot = true end })
  if has_plot then
    return PLOT, PLOT
  end
  local text, longest = stringify(pandoc.Div(cell)), 0
  for word in text:gmatch("[^ ]+") do
    longest = math.max(longest, length(word))
  end
  return math.min(longest * weight, LONGEST_WORD) + PADDING, math.min(length(text) * weight, PAGE) + PADDING
end

local function styled(name, inlines)
  return pandoc.Div({ pandoc.Para(inlines) }, { ["custom-style"] = name })
end

local function widths(rows)
  local least, most, all_least, all_spare = {}, {}, 0, 0
  for number, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      local low, high = needs(cell, number == 1 and BOLD or 1)
      least[column], most[column] = math.max(least[column] or 0, low), math.max(most[column] or 0, high)
    end
  end
  for column in ipairs(least) do
    all_least, all_spare = all_least + least[column], all_spare + most[column] - least[column]
  end
  local share = math.max(0, math.min(1, (PAGE - all_least) / math.max(all_spare, 1)))
  local fractions = {}
  for column in ipairs(least) do
    fractions[column] = (least[column] + share * (most[column] - least[column])) / (all_least + share * all_spare)
  end
  return fractions
end

-- A table with nothing but its first column filled in needs room for a pen.
local function is_form(rows)
  for _, row in ipairs(rows) do
    if stringify(pandoc.Div(row[#row])) ~= "" or #row < 3 or stringify(pandoc.Div(row[2])) ~= "" then
      return false
    end
  end
  return true
end

function Table(original)
  local simple = pandoc.utils.to_simple_table(original)
  local rows, to_fill_in = { simple.headers, table.unpack(simple.rows) }, is_form(simple.rows)
  local fractions = widths(rows)
  for number, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      local inlines = pandoc.utils.blocks_to_inlines(cell)
      if to_fill_in then
        fractions[column] = 1 / #row
      end
      row[column] = { styled(number == 1 and "Table Heading" or to_fill_in and "Table Form" or "Table Text", inlines) }
    end
  end
  local headers = table.remove(rows, 1)
  return pandoc.utils.from_simple_table(pandoc.SimpleTable({}, simple.aligns, fractions, headers, rows))
end

-- Word's own table of contents stays empty until a reader updates it, so this one is a line of links.
function Pandoc(document)
  local blocks, links, first_section = pandoc.List(), pandoc.List(), nil
  for _, block in ipairs(document.blocks) do
    if block.t == "Header" and block.level == 1 and not document.meta.title then
      document.meta.title = pandoc.MetaInlines(block.content)
    else
      if block.t == "Header" then
        block.level = math.max(1, block.level - 1)
        if block.level == 1 then
          block.identifier, first_section = "section-" .. #blocks, first_section or #blocks + 1
          links:extend(#links > 0 and { pandoc.Str("  ·"), pandoc.Space(), pandoc.Str(" ") } or {})
          links:insert(pandoc.Link(block.content, "#" .. block.identifier))
        end
      end
      blocks:insert(block)
    end
  end
  if first_section then
    blocks:insert(first_section, pandoc.Para(links))
    blocks:insert(first_section, styled("TOC Heading", { pandoc.Str("Contents") }))
  end
  return pandoc.Pandoc(blocks, document.meta)
end
