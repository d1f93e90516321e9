// An explanation, drawn over the true frame. The model saw 32 moments, and between two of them it glides.
// A place is across and down from the picture's top left corner, in its longer side.

const mix = (one, other, share) => one.map((value, index) => value + share * (other[index] - value));

export class Overlay {
  #tints = new Map();

  constructor(stored) {
    Object.assign(this, stored, { tint: Uint8Array.from(atob(stored.tint), (letter) => letter.charCodeAt(0)) });
  }

  covers(frame) {
    return frame >= this.frames[0] && frame <= this.frames.at(-1);
  }

  // The moments on either side of a frame, and how far it is from the first to the second.
  #around(frame) {
    const before = Math.max(this.frames.findLastIndex((each) => each <= frame), 0);
    const after = Math.min(before + 1, this.frames.length - 1);
    return [before, after, Math.max((frame - this.frames[before]) / (this.frames[after] - this.frames[before] || Infinity), 0)];
  }

  // Around the athlete: its centre, and its reach to the right. Outside the window it waits at the nearer end.
  square(frame) {
    const [before, after, share] = this.#around(frame);
    return this.squares && mix(this.squares[before], this.squares[after], share);
  }

  drawTint(context, frame, [width, height]) {
    const [before, after, share] = this.#around(frame);
    const tint = this.#tintAt(this.times[share > 0.5 ? after : before]);
    context.save();
    context.imageSmoothingQuality = "high";
    if (this.is_cropped) {
      const [across, down, right, up] = this.square(frame);
      context.transform(right, up, -up, right, across, down);
      context.drawImage(tint, -1, -1, 2, 2);
    } else context.drawImage(tint, 0, 0, width, height);
    context.restore();
  }

  // With a dark edge that shows on any background. The parts that spoke for the verdict may have its colour.
  drawSkeleton(context, frame, thickness, isColoured) {
    if (!this.joints) return;
    const [before, after, share] = this.#around(frame);
    const joints = this.joints[before].map((first, index) => {
      const second = this.joints[after][index];
      return first && second ? mix(first, second, share) : share > 0.5 ? second : first;
    });
    for (const isEdge of [true, false]) {
      for (const [part, bones] of Object.entries(this.bones)) {
        const colour = isEdge ? "black" : isColoured && this.parts.includes(part) ? `rgb(${this.colour})` : "white";
        Object.assign(context, { strokeStyle: colour, lineWidth: thickness * (isEdge ? 1.7 : 1), lineCap: "round" });
        context.beginPath();
        for (const [from, to] of bones.filter((bone) => bone.every((joint) => joints[joint]))) {
          context.moveTo(...joints[from]);
          context.lineTo(...joints[to]);
        }
        context.stroke();
      }
    }
  }

  #tintAt(time) {
    if (!this.#tints.has(time)) {
      const [, rows, columns] = this.shape;
      const picture = new ImageData(columns, rows);
      for (let tile = 0; tile < rows * columns; tile++) picture.data.set([...this.colour, this.strength * this.tint[time * rows * columns + tile]], 4 * tile);
      const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
      canvas.getContext("2d").putImageData(picture, 0, 0);
      this.#tints.set(time, canvas);
    }
    return this.#tints.get(time);
  }
}
